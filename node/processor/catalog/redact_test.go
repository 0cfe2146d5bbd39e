package catalog

import (
	"fmt"
	"strings"
	"testing"

	"github.com/understudy/understudy/node/flow"
)

func oneProcessor(t *testing.T, preamble, kind, properties string) *flow.Definition {
	t.Helper()
	d, err := flow.Parse("f.yaml", fmt.Appendf(nil, "%s\nprocessors:\n  - {name: p, type: %s, properties: {%s}}\n", preamble, kind, properties))
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestCredentialsThatAreNotMarkedAreHiddenToo(t *testing.T) {
	for _, c := range []struct{ preamble, kind, properties, stays string }{
		{"", "InvokeHTTP", `Authorization: Bearer tiger, Accept: text/csv`, "text/csv"},
		{"", "InvokeHTTP", `X-Api-Key: tiger, Cookie: a=tiger, proxy-authorization: tiger, "post:form:client_secret": tiger`, "X-Api-Key"},
		{"", "InvokeHTTP", `Authorization: "Basic ${literal('u:tiger'):base64Encode()}"`, ""},
		{"parameters: {t: tiger}", "InvokeHTTP", `Authorization: "Bearer #{t}"`, "Bearer #{t}"},
		{"variables: {t: tiger}", "InvokeHTTP", `Authorization: "Bearer ${t}"`, "give it again"},
		{"variables: {t: tiger}", "PutSFTP", `password: "${t}"`, "give it again"},
		{"", "InvokeHTTP", `http_url: "https://u:tiger@localhost/${filename}"`, "@localhost/${filename}"},
		{"", "InvokeHTTP", `http_url: "https://tiger@localhost/?page=2&api_key=tiger&sig=tiger"`, "page=2"},
		{"parameters: {t: tiger}", "InvokeHTTP", `http_url: "https://u:#{t}@localhost/"`, "localhost"},
		{`parameters: {base: "https://u:tiger@localhost"}`, "InvokeHTTP", `http_url: "#{base}/x"`, "#{base}/x"},
		{`variables: {base: "https://u:tiger@localhost"}`, "InvokeHTTP", `http_url: "${base}/x"`, "${base}/x"},
		{"", "GetHTTP", `url: "http://u:tiger@localhost/", X-Auth-Token: tiger`, "localhost"},
		{"", "ExecuteStreamCommand", `PGPASSWORD: tiger, command_arguments: "-v;--password=tiger"`, "--password="},
		{"", "UpdateAttribute", `Authorization: Basic tiger`, "Authorization"},
		{"", "NotOurs", `Password: tiger, url: "jdbc:oracle://localhost;password=tiger"`, "jdbc:oracle"},
	} {
		d := oneProcessor(t, c.preamble, c.kind, c.properties)
		changes := flow.Diff(&flow.Definition{}, d, Catalog())
		if strings.Contains(fmt.Sprint(changes), "tiger") {
			t.Errorf("%s: the changes are %v", c.properties, changes)
		}
		d.Redact(Catalog())
		if shown, err := d.Marshal(); err != nil || strings.Contains(string(shown), "tiger") || !strings.Contains(string(shown), c.stays) {
			t.Errorf("%s: %v\n%s", c.properties, err, shown)
		}
	}
}

func TestWhatOnlyLooksLikeACredentialIsShown(t *testing.T) {
	for _, c := range [][2]string{
		{"InvokeHTTP", `Authorization: "Bearer ${token:trim()}", Idempotency-Key: k, http_url: "https://${mail:substringAfter('@')}/a@b?max_tokens=5&pageToken=${next}"`},
		{"EvaluateJsonPath", `access_token: $.access_token`},
		{"ExtractText", `password: "[?&]password=(.*)"`},
		{"GenerateFlowFile", `custom_text: "key=value sftp://ada@localhost/"`},
	} {
		d := oneProcessor(t, "", c[0], c[1])
		before, _ := d.Marshal()
		d.Redact(Catalog())
		if after, err := d.Marshal(); err != nil || string(after) != string(before) {
			t.Errorf("%s: %v\n%s", c[1], err, after)
		}
	}
}

func TestAShownFlowRunsOnceItsSecretsAreGivenAgain(t *testing.T) {
	d := oneProcessor(t, "", "GetHTTP", `url: "http://u:tiger@localhost/", filename: f, Authorization: Bearer tiger`)
	d.Processors[0].Terminate = []string{"success"}
	d.Redact(Catalog())
	if _, err := flow.Check(d, Catalog()); !strings.Contains(fmt.Sprint(err), "has no value") {
		t.Errorf("without them: %v", err)
	}
	if err := d.SetParameters(map[string]string{"p_url": "u:tiger", "p_authorization": "Bearer tiger"}); err != nil {
		t.Fatal(err)
	}
	if _, err := flow.Validate(d, Catalog()); err != nil {
		t.Error(err)
	}
}
