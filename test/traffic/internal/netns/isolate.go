//go:build traffic && linux

// Package netns moves a program into Linux namespaces of its own, and makes further network namespaces there.
package netns

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
)

const (
	// isolatedVariable marks the second start of the program.
	isolatedVariable = "LBSYNC_TRAFFIC_ISOLATED"
	// niceness keeps other work on the machine from delaying packets.
	niceness = -10
)

// Isolate starts the program again in new network, mount and PID namespaces, and exits when that one does. It
// returns nil only in the new namespaces. No packet can leave them, and no process or file outlives them.
func Isolate() error {
	if os.Getenv(isolatedVariable) != "" && os.Getpid() == 1 {
		return prepare()
	}
	command := exec.Command("/proc/self/exe", os.Args[1:]...)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	// Debian has iptables in a folder that only root has in its PATH.
	command.Env = append(os.Environ(), isolatedVariable+"=1", "TMPDIR=/run", "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
	// A session of its own also gets its own share of the CPU.
	attributes := &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID, Setsid: true, Pdeathsig: syscall.SIGKILL}
	if os.Geteuid() != 0 {
		attributes.Cloneflags |= syscall.CLONE_NEWUSER
		attributes.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	command.SysProcAttr = attributes

	// The child inherits the priority of this thread, and dies with it.
	runtime.LockOSThread()
	_ = syscall.Setpriority(syscall.PRIO_PROCESS, 0, niceness) // only root may, and it works without
	if err := command.Start(); err != nil {
		return notAllowed(err)
	}
	if err := command.Wait(); err != nil {
		os.Exit(max(command.ProcessState.ExitCode(), 1))
	}
	os.Exit(0)
	return nil
}

func prepare() error {
	for _, program := range []string{"ip", "iptables", "conntrack"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%s is missing: install the packages iproute2, iptables and conntrack", program)
		}
	}
	// Without this, the mounts below would show outside too.
	if err := syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""); err != nil {
		return notAllowed(fmt.Errorf("make the mounts private: %w", err))
	}
	if err := errors.Join(
		os.NewSyscallError("mount /proc", syscall.Mount("proc", "/proc", "proc", syscall.MS_NOSUID|syscall.MS_NODEV|syscall.MS_NOEXEC, "")),
		os.NewSyscallError("mount /run", syscall.Mount("tmpfs", "/run", "tmpfs", 0, "")),
		IP("link set lo up"),
	); err != nil {
		return notAllowed(err)
	}
	// Kernels that share the CPU between sessions take the priority of this new session from here.
	_ = os.WriteFile("/proc/self/autogroup", fmt.Append(nil, niceness), 0)
	return nil
}

func notAllowed(err error) error {
	return fmt.Errorf("cannot make network, mount and PID namespaces: %w\nRun as root (in a container: with --privileged), or allow unprivileged user namespaces", err)
}
