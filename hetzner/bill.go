package hetzner

import (
	"fmt"
	"math"

	"github.com/samber/lo"
)

// Bill is the monthly price of some balancers, before VAT, in the currency of the account.
type Bill struct {
	Sum float64
	// Incomplete means that Hetzner names no price for one of them.
	Incomplete bool
}

// BillOf takes nil for no balancer, and needs the types only for one that does not exist yet or changes its type.
// If Hetzner is to choose the location, the highest price of the zone counts.
func BillOf(b *Balancer, types ...Type) Bill {
	if b == nil {
		return Bill{}
	}
	priced := b.Type
	if len(priced.MonthlyPrices) == 0 {
		priced, _ = lo.Find(types, func(t Type) bool { return t.Name == b.Type.Name })
	}
	bill := Bill{Incomplete: true}
	for location, price := range priced.MonthlyPrices {
		if location == b.Location || b.Location == "" && ZoneOf(location) == b.Zone {
			bill = Bill{Sum: max(bill.Sum, price)}
		}
	}
	return bill
}

// Plus rounds the sum to the four decimals that Hetzner's prices have.
func (b Bill) Plus(other Bill) Bill {
	return Bill{math.Round((b.Sum+other.Sum)*1e4) / 1e4, b.Incomplete || other.Incomplete}
}

func (b Bill) String() string {
	switch {
	case !b.Incomplete:
		return fmt.Sprintf("%.2f", b.Sum)
	case b.Sum == 0:
		return "unknown"
	}
	return fmt.Sprintf("at least %.2f", b.Sum)
}
