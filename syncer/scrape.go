package syncer

import (
	"fmt"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/samber/lo"
)

// metric describes the series of one name.
type metric struct {
	*prometheus.Desc
	kind prometheus.ValueType
}

// describe makes a counter if the name ends with _total, and otherwise a gauge.
func describe(name, help string, labels ...string) metric {
	kind := lo.Ternary(strings.HasSuffix(name, "_total"), prometheus.CounterValue, prometheus.GaugeValue)
	return metric{prometheus.NewDesc(name, help, labels, nil), kind}
}

// scrape holds the series of one request for the metrics. None is kept, so those of a deleted Service go away.
type scrape map[string]*series

type series struct {
	metric
	labels []string
	value  float64
}

// add adds a value to a series, which begins at 0.
func add[N int | int64 | float64](out scrape, m metric, value N, labels ...string) {
	key := fmt.Sprintf("%p%q", m.Desc, labels)
	out[key] = &series{m, labels, lo.FromPtr(out[key]).value + float64(value)}
}

func (s scrape) send(out chan<- prometheus.Metric) {
	for _, one := range s {
		out <- prometheus.MustNewConstMetric(one.Desc, one.kind, one.value, one.labels...)
	}
}

func oneIf(holds bool) int { return lo.Ternary(holds, 1, 0) }
