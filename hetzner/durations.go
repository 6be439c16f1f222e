package hetzner

import (
	"slices"
	"time"
)

const (
	// minFirstPoll is how long the quickest actions take, so an earlier poll would be wasted.
	minFirstPoll = time.Second
	// maxFirstPoll bounds the delay that a few very slow actions cause for the next ones.
	maxFirstPoll = 10 * time.Second
	// durationSamples is enough that two outliers do not decide the median, and few enough to follow a change.
	durationSamples = 5
)

// actionDurations holds how long the latest actions took, by command.
type actionDurations map[string][]time.Duration

func (d actionDurations) add(command string, took time.Duration) {
	samples := append(slices.Clone(d[command]), took)
	d[command] = samples[max(len(samples)-durationSamples, 0):]
}

// expected returns the median, which is when to poll first.
func (d actionDurations) expected(command string) time.Duration {
	samples := slices.Sorted(slices.Values(d[command]))
	if len(samples) == 0 {
		return minFirstPoll
	}
	return min(max(samples[(len(samples)-1)/2], minFirstPoll), maxFirstPoll)
}
