package problem

import "slices"

// The reasons that are not in these lists come between causes and harmless.
var (
	// causes can keep a Service from being served. The most certain ones come first.
	causes = []Reason{
		AddressHidden, NoHealthyTarget, AddressBlocked, StatusFight,
		HetznerUnauthorized, HetznerUnreachable, BalancerLimitReached, QuotaLow, SyncFailed, Overdue,
		PolicyRefused, LocationsRefused, AddressUnavailable, NetworkUnusable, NoLocation, TypeUnavailable,
		SourceRangesUnenforced, CertificateMissing, CertificateFailed, CertificatePending, SecretInvalid, SecretUnreadable,
		NodeNotSelected, NodeWithoutPods, NodeExcluded, NodeLeaving, NodeUninitialized, NodeUnidentified, NodeUnreachable,
		PortConflict, NoNodePort, TooManyPorts, TooManyCertificates, UnsupportedProtocol, NoTargets, InvalidAnnotation,
		UnknownAnnotation,
	}
	// harmless never keep a Service from being served.
	harmless = []Reason{
		SettingIgnored, ProtocolMismatch, CertificateExpiring, CertificateExpired, TargetsUnhealthy, LocationFixed,
		TypeTooSmall, TypeDeprecated, AddressNotKept, PolicyExceeded, TargetOwnerUnknown, UnknownPort,
	}
)

// MayBlock reports whether a problem can be why a Service is not served.
func (p Problem) MayBlock() bool { return !p.Notice && !slices.Contains(harmless, p.Reason) }

// Sorted returns the problems with the most likely cause of an outage first.
func Sorted(all Problems) Problems {
	return slices.SortedStableFunc(slices.Values(all), func(a, b Problem) int { return a.rank() - b.rank() })
}

func (p Problem) rank() int {
	switch position := slices.Index(causes, p.Reason); {
	case !p.MayBlock():
		return len(causes) + 2
	case p.Reason == Paused: // the operator knows of it, so it must not hide another cause
		return len(causes) + 1
	case position < 0:
		return len(causes)
	default:
		return position
	}
}
