package flow

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/understudy/understudy/node/processor"
)

// Hidden stands for a secret in a Difference.
const Hidden = "(secret)"

// Edit is what a Difference does to a part of a flow.
type Edit string

// The edits.
const (
	Added   Edit = "add"
	Removed Edit = "remove"
	Changed Edit = "change"
)

// Difference is one part that only one of two flows has, or one setting in which they differ.
// An added part is followed by its settings.
type Difference struct {
	Edit Edit
	// Kind is "flow", "processor", "connection" and so on. Name starts with the path of the part's group.
	Kind, Name        string
	Setting, From, To string
}

type part struct{ kind, name string }

// outline has the settings of each part of a flow, as its canonical YAML states them.
type outline map[part]map[string]string

// Diff compares two flows, and shows no secret of either.
func Diff(from, to *Definition, catalog *processor.Catalog) []Difference {
	old, oldShown := outlines(from, catalog)
	next, nextShown := outlines(to, catalog)
	var all []Difference
	for _, p := range keysOfBoth(old, next, func(a, b part) int { return cmp.Or(cmp.Compare(b.kind, a.kind), cmp.Compare(a.name, b.name)) }) {
		if next[p] == nil {
			all = append(all, Difference{Edit: Removed, Kind: p.kind, Name: p.name})
			continue
		}
		edit := Changed
		if old[p] == nil {
			edit, all = Added, append(all, Difference{Edit: Added, Kind: p.kind, Name: p.name})
		}
		for _, setting := range keysOfBoth(old[p], next[p], strings.Compare) {
			before, had := old[p][setting]
			if after, has := next[p][setting]; before != after || had != has {
				all = append(all, Difference{edit, p.kind, p.name, setting, masked(before, oldShown[p][setting]), masked(after, nextShown[p][setting])})
			}
		}
	}
	return all
}

func keysOfBoth[K comparable, V any](a, b map[K]V, compare func(a, b K) int) []K {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.SortFunc(keys, compare)
	return slices.Compact(keys)
}

func masked(value, shown string) string {
	if value != shown && value != "" {
		return Hidden
	}
	return value
}

// outlines returns a flow's outline with its secrets, and without.
func outlines(d *Definition, catalog *processor.Catalog) (plain, shown outline) {
	redacted := &Definition{Group: d.Group}
	redacted.detach()
	redacted.Redact(catalog)
	plain, shown = outline{}, outline{}
	plain.add(part{kind: "flow"}, writeFields(d.fields(), 0))
	shown.add(part{kind: "flow"}, writeFields(redacted.fields(), 0))
	return plain, shown
}

func (o outline) add(p part, node *yaml.Node) {
	for base, n := p.name, 2; o[p] != nil; n++ {
		p.name = fmt.Sprintf("%s #%d", base, n)
	}
	o[p] = map[string]string{}
	if node == nil {
		return
	}
	for pair := range slices.Chunk(node.Content, 2) {
		switch key, value := pair[0].Value, pair[1]; key {
		case "services", "processors", "inputs", "outputs", "funnels", "groups", "connections":
			for _, item := range value.Content {
				o.add(part{strings.TrimSuffix(key, "s"), strings.TrimPrefix(p.name+"/"+nameOf(item), "/")}, item)
			}
		case "name", "from", "to", "relationship", "relationships":
			if p.kind == "flow" {
				flatten(o[p], key, value)
			}
		default:
			flatten(o[p], key, value)
		}
	}
}

func nameOf(node *yaml.Node) string {
	settings := map[string]string{}
	for pair := range slices.Chunk(node.Content, 2) {
		settings[pair[0].Value] = inline(pair[1])
	}
	if from, isConnection := settings["from"]; isConnection {
		return strings.TrimSpace(from+" "+settings["relationship"]+settings["relationships"]) + " -> " + settings["to"]
	}
	return cmp.Or(settings["name"], node.Value)
}

func flatten(into map[string]string, key string, node *yaml.Node) {
	if node.Kind != yaml.MappingNode {
		into[key] = inline(node)
		return
	}
	for pair := range slices.Chunk(node.Content, 2) {
		flatten(into, key+"."+pair[0].Value, pair[1])
	}
}

func inline(node *yaml.Node) string {
	if node.Kind == yaml.ScalarNode {
		return node.Value
	}
	items := make([]string, len(node.Content))
	for i, item := range node.Content {
		items[i] = inline(item)
	}
	return "[" + strings.Join(items, ", ") + "]"
}
