package record

import (
	"encoding/json"
	"testing"
)

// Released formats must stay readable, so this text never changes.
const formatOne = `{"version":1,"cluster":"c","uid":"u","class":"k","since":"2026-01-02T03:04:05Z","host":"h","ports":[80],` +
	`"inherited":{"443/protocol":"https"},"certificates":true,"left":"2026-02-03T04:05:06Z",` +
	`"balancer":{"id":7,"origin":"adopted","token":"t","targets":[{"server":1},{"ip":"192.0.2.1"}],"labels":["team"],"reverseDNS":["a.example"],` +
	`"serverLabel":"l","primaryIP":"192.0.2.2","undo":{"for":"f","attachment":{"network":2,"ip":"10.0.0.2"},"target":{"server":3,"private":true},` +
	`"listener":{"port":443,"destination":30443,"protocol":"https","proxy":true,` +
	`"http":{"sticky":true,"cookieName":"n","cookieLifetime":60,"idleTimeout":50,"redirect":true,"certificates":[4]},` +
	`"check":{"protocol":"http","port":1,"interval":15,"timeout":10,"retries":3,"http":{"domain":"d","path":"/","response":"r","statusCodes":["2??"],"tls":true}}}}}}`

func TestFormatOneIsReadWhole(t *testing.T) {
	for _, text := range []string{formatOne, `{"version":1,"cluster":"c","uid":"u","robotlb":true,"balancer":{"formerLabels":["l"]}}`} {
		record, ok := decode(text)
		again, err := json.Marshal(record)
		if !ok || err != nil || string(again) != text {
			t.Errorf("got %s, %v", again, err)
		}
	}
}

func TestDamagedRecordCountsAsLost(t *testing.T) {
	for _, text := range []string{"", "{", "{}", `{"version":1,"ports":"x"}`} {
		if _, ok := decode(text); ok {
			t.Errorf("%q was accepted", text)
		}
	}
}
