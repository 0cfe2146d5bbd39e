package flow_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/understudy/understudy/node/flow"
	shipped "github.com/understudy/understudy/node/processor/catalog"
)

func parsed(t *testing.T, text string) *flow.Definition {
	t.Helper()
	d, err := flow.Parse("flow.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestDiffNamesEachChangeAndShowsNoSecret(t *testing.T) {
	const text = `
parameters: {token: {value: hunter%[1]d, sensitive: true}, unmarked: swordfish%[1]d, port: 808%[1]d}
processors:
  - {name: call, type: InvokeHTTP, properties: {request_password: letmein%[1]d}}
  - {name: again, type: InvokeHTTP, properties: {request_password: "#{unmarked}"}}
groups:
  - {name: inner, processors: [{name: log%[1]d, type: LogAttribute}]}
connections:
  - {from: call, relationship: Response, to: again, back_pressure: {count: %[1]d}}
`
	differences := flow.Diff(parsed(t, fmt.Sprintf(text, 1)), parsed(t, fmt.Sprintf(text, 2)), shipped.Catalog())
	var got []string
	for _, d := range differences {
		got = append(got, strings.Join(strings.Fields(fmt.Sprint(d.Edit, " ", d.Kind, " ", d.Name, " ", d.Setting, " ", d.From, " ", d.To)), " "))
	}
	want := []string{
		"change processor call properties.request_password (secret) (secret)",
		"remove processor inner/log1",
		"add processor inner/log2",
		"add processor inner/log2 type LogAttribute",
		"change flow parameters.port 8081 8082",
		"change flow parameters.token.value (secret) (secret)",
		"change flow parameters.unmarked (secret) (secret)",
		"change connection call Response -> again back_pressure.count 1 2",
	}
	if !slices.Equal(got, want) {
		t.Fatal(strings.Join(got, "\n"))
	}
}

func TestDiffLeavesTheSecretsInItsFlows(t *testing.T) {
	d := parsed(t, `
parameters: {token: {value: hunter, sensitive: true}}
groups:
  - name: inner
    variables: {url: "http://ada:hunter@localhost"}
    services: [{name: db, type: DBCPConnectionPool, properties: {password: hunter}}]
    processors: [{name: call, type: InvokeHTTP, properties: {request_password: hunter}, dynamic: {Authorization: hunter}}]
`)
	before := marshal(t, d)
	if shown := fmt.Sprint(flow.Diff(&flow.Definition{}, d, shipped.Catalog())); strings.Contains(shown, "hunter") {
		t.Errorf("it shows %s", shown)
	}
	if after := marshal(t, d); after != before {
		t.Errorf("the flow became\n%s", after)
	}
}

func TestAPasswordInAURLIsHiddenWhateverItHolds(t *testing.T) {
	for _, password := range []string{"!hunter", "a#hunter", "a;hunter", "$hunter"} {
		def := parsed(t, `services: [{name: db, type: DBCPConnectionPool, properties: {database_connection_url: "jdbc:postgresql://h/db?password=`+password+`&user=ada"}}]`)
		def.Redact(shipped.Catalog())
		if shown, err := def.Marshal(); err != nil || strings.Contains(string(shown), "hunter") || !strings.Contains(string(shown), "&user=ada") {
			t.Errorf("%v:\n%s", err, shown)
		}
	}
}

func TestSetRunningSwitchesOnlyWhatIsNamed(t *testing.T) {
	d := parsed(t, `
processors: [{name: a, type: GenerateFlowFile, terminate: [success]}]
groups:
  - name: g
    processors:
      - {name: a, type: GenerateFlowFile, terminate: [success]}
      - {name: b, type: GenerateFlowFile, terminate: [success]}
      - {name: off, type: GenerateFlowFile, state: disabled}
`)
	for _, step := range []struct {
		name    string
		running bool
		want    string
	}{
		{"g", false, "a"},
		{"", false, ""},
		{"b", true, "g/b"},
		{"g", true, "g/a g/b"},
		{"g/a", false, "g/b"},
		{"off", true, "g/off is disabled: change that in the flow's file"},
		{"nothing", true, `the flow has no processor or group "nothing"`},
		{"", true, "a g/a g/b"},
	} {
		if err := d.SetRunning(step.name, step.running); err != nil {
			if !strings.HasPrefix(err.Error(), step.want) || step.want == "" {
				t.Fatalf("%+v: %v", step, err)
			}
			continue
		}
		graph, err := flow.Check(d, shipped.Catalog())
		if err != nil {
			t.Fatal(err)
		}
		var running []string
		for _, p := range graph.Processors {
			if !p.Stopped {
				running = append(running, p.ID)
			}
		}
		if got := strings.Join(running, " "); got != step.want {
			t.Fatalf("%+v: running %q", step, got)
		}
	}
}
