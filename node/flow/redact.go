package flow

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/understudy/understudy/node/expression"
	"github.com/understudy/understudy/node/processor"
)

// reference matches a parameter, or an expression with no other inside it.
const reference = `[#$]\{[^{}]*\}`

var (
	// credentialName matches the headers, variables, settings and query parameters that usually carry a credential.
	credentialName = regexp.MustCompile(`(?i)authorization|authentication$|cookie$|passw(or)?d|passphrase|secrets?($|[-_. ]|key|access)|token$|signature$|` +
		`(api|app|access|account|auth|functions|license|private|subscription)[-_. ]?key|(^|[-_.])(auth|pwd|pass)$`)
	// authorization matches a header's value, for where it is put into an attribute first.
	authorization = regexp.MustCompile(`(?i)^\s*(basic|bearer|token) +[\w#$]`)
	// userInfo and pair find credentials inside a text. Each has the one that it finds as its last group.
	userInfo = regexp.MustCompile(`(\w+)://((?:` + reference + `|[^/?#\s"'<>])+)@`)
	pair     = regexp.MustCompile(`(?:^|[?&;])([\w.-]+)=((?:` + reference + `|[\w%+/~-])(?:` + reference + `|[^&;#\s"'<>])*)`)
	// inURL is pair where any character may be part of a value.
	inURL = regexp.MustCompile(`[?&]([\w.-]+)=((?:` + reference + `|[^&\s"'<>])+)`)
	// plumbing matches what gives nothing away in a credential: its scheme, parameters, and expressions that quote nothing but their subject.
	plumbing = regexp.MustCompile(`(?i)^\s*(basic|bearer|token|apikey)\s|#\{[^{}]*\}|\$\{('[^']*')?[^{}'"]*\}|[:\s]`)
	subject  = regexp.MustCompile(`\$\{\s*['"]?([^\s:{}'"]+)`)
)

// redaction is one run of Redact.
type redaction struct {
	*Definition
	declare func(hint string) string
	// parameters and variables hold the names that secrets are made from, whether or not they are marked.
	parameters, variables map[string]bool
}

// Redact removes the secrets that a definition holds, so that it can be shown: those that are marked, and those
// that are plain to see, such as an Authorization header or the password in a URL. Each leaves a parameter with
// no value behind, so that the result cannot run until the secret is given again.
func (d *Definition) Redact(catalog *processor.Catalog) {
	r := redaction{d, d.SecretNamer(), map[string]bool{}, map[string]bool{}}
	for group := range d.AllGroups() {
		for _, c := range group.Components() {
			schema, known := SchemaOf(catalog, c.Type)
			schema.outward = schema.outward || !known
			for i := range c.Properties {
				r.property(c, schema, schema.Find(c.Properties[i].Name), &c.Properties[i])
			}
			for i := range c.Dynamic {
				r.property(c, schema, nil, &c.Dynamic[i])
			}
		}
	}
	for group := range d.AllGroups() {
		for _, p := range group.Parameters {
			if p.Value != nil && (p.Sensitive || r.parameters[p.Name] || embedsCredential(*p.Value)) {
				p.Value, p.Optional = nil, false
			}
		}
		for i, v := range group.Variables {
			if v.Value != "" && (r.variables[v.Name] || embedsCredential(v.Value)) {
				group.Variables[i].Value = Hidden
				group.Unsupported = append(group.Unsupported, fmt.Sprintf("the variable %q holds a secret: give it again, and remove this line", v.Name))
			}
		}
	}
}

// detach gives a shallow copy of a group its own of everything that Redact changes.
func (g *Group) detach() {
	g.Parameters, g.Variables, g.Unsupported = copies(g.Parameters), slices.Clone(g.Variables), slices.Clone(g.Unsupported)
	g.Services, g.Processors, g.Groups = copies(g.Services), copies(g.Processors), copies(g.Groups)
	for _, c := range g.Components() {
		c.Properties, c.Dynamic = slices.Clone(c.Properties), slices.Clone(c.Dynamic)
	}
	for _, child := range g.Groups {
		child.detach()
	}
}

func copies[T any](items []*T) []*T {
	all := make([]*T, len(items))
	for i, item := range items {
		all[i] = new(*item)
	}
	return all
}

// property redacts one property. declared is nil for a dynamic one.
func (r redaction) property(c *Component, schema Schema, declared *processor.Property, p *Property) {
	hint, dynamic := c.Name+" "+p.Name, declared == nil
	if dynamic {
		declared = schema.Dynamic
	}
	switch named := dynamic && credentialName.MatchString(p.Name); {
	case declared != nil && declared.Secret:
		r.note(p.Value)
		if _, ok := soleReference(p.Value); !ok && p.Value != "" {
			p.Value = r.declare(hint)
		}
	case named && (schema.outward || authorization.MatchString(p.Value)):
		p.Value = r.hide(p.Value, hint, schema.outward)
	default:
		p.Value = replaceCredentials(p.Value, func(credential string) string { return r.hide(credential, hint, false) })
	}
}

// note marks what a secret is made from.
func (r redaction) note(secret string) {
	for _, name := range expression.References(secret) {
		r.parameters[name] = true
	}
	for _, match := range subject.FindAllStringSubmatch(secret, -1) {
		r.variables[match[1]] = true
	}
}

// hide returns what to show for a credential. Its parameter is sensitive only where validation would take that.
func (r redaction) hide(credential, hint string, sensitive bool) string {
	if r.note(credential); plumbing.ReplaceAllString(credential, "") == "" {
		return credential
	}
	shown := r.declare(hint)
	r.Parameters[len(r.Parameters)-1].Sensitive = sensitive
	return shown
}

func embedsCredential(text string) bool {
	return replaceCredentials(text, func(string) string { return "" }) != text
}

// replaceCredentials replaces the user information of URLs, and the values in pairs such as "?api_key=VALUE".
func replaceCredentials(text string, replace func(credential string) string) string {
	text = replaceLast(userInfo, text, func(scheme, info string) string {
		// A user alone is often a token over HTTP, and else just a name.
		if strings.Contains(info, ":") || strings.HasPrefix(strings.ToLower(scheme), "http") {
			return replace(info)
		}
		return info
	})
	named := func(name, value string) string {
		if credentialName.MatchString(name) || (name == "key" || name == "sig") && strings.Contains(text, "?") {
			return replace(value)
		}
		return value
	}
	if strings.Contains(text, "://") {
		text = replaceLast(inURL, text, named)
	}
	return replaceLast(pair, text, named)
}

// replaceLast replaces the second of a pattern's two groups, in each match.
func replaceLast(pattern *regexp.Regexp, text string, replace func(first, second string) string) string {
	var out strings.Builder
	done := 0
	for _, at := range pattern.FindAllStringSubmatchIndex(text, -1) {
		out.WriteString(text[done:at[4]] + replace(text[at[2]:at[3]], text[at[4]:at[5]]))
		done = at[5]
	}
	return out.String() + text[done:]
}
