package timing

import (
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
)

// Deadlines after which a wait becomes a problem on the Service.
const (
	// ProgressDeadline is how long unfinished work may go without a finished step. It is the same as for one action.
	ProgressDeadline = hetzner.OverdueAfter
	// QuotaDeadline is longer than the pause after a single 429, which is not worth a report.
	QuotaDeadline = 5 * time.Second
	// FailureDeadline allows about five tries of a failing reconcile.
	FailureDeadline = 5 * time.Second
	// CertificateDeadline is far above the minute or two that Let's Encrypt usually needs.
	CertificateDeadline = 15 * time.Minute

	// DeadlineCheck is how often the deadlines are checked. The check sends no request.
	DeadlineCheck = time.Second
	// OverdueRefresh is how often the text of an overdue wait may change, and its failed status write is repeated.
	OverdueRefresh = 15 * time.Second
)

// Durations for steps that wait for their turn.
const (
	// AdmissionTick is the time in which Hetzner refills one request.
	AdmissionTick = time.Second
	// GrantLifetime is how long a turn is kept for a Service that has not been reconciled yet.
	GrantLifetime = 5 * time.Second
	// MaxAdmissionGap lets one step through although no quota seems to be left. Only a reply can correct a wrong estimate.
	MaxAdmissionGap = 20 * time.Second
	// ShareHalfLife is how fast a namespace's past steps stop counting against its share.
	ShareHalfLife = time.Minute
	// EditWindow is how long a Service that is edited too often may make changes when its turn comes. One action fits in.
	EditWindow = 3 * time.Second
)
