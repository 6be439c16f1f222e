#!/bin/sh
# Installs the system packages that the traffic test needs, if they are missing and apt can be used.
set -eu
PATH=$PATH:/usr/sbin:/sbin
packages="iproute2 iptables conntrack"

if [ "$(uname)" != Linux ]; then
	echo "the traffic test needs Linux, for its network namespaces" >&2
	exit 1
fi
if command -v ip >/dev/null && command -v iptables >/dev/null && command -v conntrack >/dev/null; then
	exit 0
fi
sudo=
[ "$(id -u)" = 0 ] || sudo="sudo -n"
if ! { $sudo apt-get update -qq && $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $packages; }; then
	echo "could not install with apt: install the packages $packages yourself" >&2
	exit 1
fi
