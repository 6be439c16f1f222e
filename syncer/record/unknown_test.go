package record

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

func TestPutKeepsUnknownFields(t *testing.T) {
	const head = `{"version":1,"cluster":"c","uid":"u",`
	for name, c := range map[string]struct {
		stored string
		edit   func(*Record)
		want   string
	}{
		"at the top": {
			`"ports":[80],"x":{"big":9007199254740993}`, func(r *Record) { r.Ports = nil }, `"x":{"big":9007199254740993}`,
		},
		"deep": {
			`"balancer":{"id":1,"x":1,"undo":{"for":"a","listener":{"port":1,"check":{"x":2}}}}`, func(r *Record) { r.Balancer.Undo.For = "" },
			`"balancer":{"id":1,"x":1,"undo":{"listener":{"port":1,"check":{"x":2}}}}`,
		},
		"in a list that stays as it is": {
			`"balancer":{"id":1,"targets":[{"server":1,"x":1}]}`, func(r *Record) { r.Balancer.ID = 4503599627370497 },
			`"balancer":{"id":4503599627370497,"targets":[{"server":1,"x":1}]}`,
		},
		"behind a pointer": {
			`"tenant":{"keptPorts":[22],"x":1}`, func(r *Record) { r.Tenant = &Tenant{} }, `"tenant":{"x":1}`,
		},
		"but brings nothing back": {
			`"tenant":{"x":1},"inherited":{"a":"1","b":"2"},"left":"2020-01-01T00:00:00Z"`,
			func(r *Record) {
				*r = Record{Version: 1, Cluster: "c", UID: "u", Inherited: Values{"b": "3"}}
			},
			`"inherited":{"b":"3"}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			configMap := &slowConfigMap{data: map[string]string{"shop.web": head + c.stored + "}"}}
			store := NewStore(configMap, "system")
			if err := store.Load(t.Context()); err != nil {
				t.Fatal(err)
			}
			unchanged := store.All()["shop/web"]
			edited := unchanged
			c.edit(&edited)
			for _, record := range []*Record{&unchanged, &edited, &edited} {
				if err := store.Put(t.Context(), map[string]*Record{"shop/web": record}); err != nil {
					t.Fatal(err)
				}
			}
			got := configMap.data["shop.web"]
			if !reflect.DeepEqual(members(t, got), members(t, head+c.want+"}")) || configMap.patches != 1 {
				t.Errorf("after %d patches: %s", configMap.patches, got)
			}
		})
	}
}

func members(t *testing.T, text string) (found map[string]any) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&found); err != nil {
		t.Fatal(err)
	}
	return found
}
