package timing

import (
	"testing"
	"time"
)

func TestOnlyAShorterResyncIntervalChangesTheTimings(t *testing.T) {
	standard := For(time.Minute)
	if got := For(24 * time.Hour); got != standard {
		t.Errorf("a long interval gives %+v, want %+v", got, standard)
	}
	if got := For(time.Second); got.CertificateGrace != 5*time.Second || got.TargetGrace != 3*time.Second {
		t.Errorf("a short interval gives %+v", got)
	}
}
