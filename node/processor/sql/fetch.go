package sql

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/understudy/understudy/node/processor"
	"github.com/understudy/understudy/node/processor/recordio"
	"github.com/understudy/understudy/node/processor/setting"
	"github.com/understudy/understudy/node/record"
)

const (
	fetchPrefix = "generatetablefetch."
	maxPages    = 1_000_000
)

var generateTableFetch = &processor.Descriptor{
	Type:    "GenerateTableFetch",
	Summary: "Makes one SELECT for each page of a table's new rows, for ExecuteSQL to run. Their values are in the sql.args attributes.",
	Input:   processor.InputOptional,
	Serial:  true,
	// With an input it could run anywhere, but nodes would then disagree on the mark.
	PrimaryOnly: true,
	Properties: append(incrementProperties(), []processor.Property{
		{Name: "Partition Size", OldNames: []string{"gen-table-fetch-partition-size"}, Summary: "The rows in a page. Zero is all.", Kind: processor.Integer, Scope: processor.PerFlowFile, Default: "10000"},
		{Name: "Column for Value Partitioning", OldNames: []string{"gen-table-column-for-val-partitioning"}, Scope: processor.PerFlowFile,
			Summary: "An integer column whose ranges make the pages. Unlike offsets, they stay right when rows are deleted."},
		{Name: "Custom ORDER BY Column", OldNames: []string{"gen-table-custom-orderby-column"}, Summary: "What orders the rows, in place of the primary key.", Scope: processor.PerFlowFile},
		{Name: "Output Empty FlowFile on Zero Results", OldNames: []string{"gen-table-output-flowfile-on-zero-results"}, Summary: "Whether a run with no rows makes an empty FlowFile.", Kind: processor.Boolean, Default: "false"},
	}...),
	Dynamic:       initialValue,
	Relationships: []string{success, failure},
	Writes: []string{
		fetchPrefix + "tableName", fetchPrefix + "columnNames", fetchPrefix + "whereClause", fetchPrefix + "maxColumnNames", fetchPrefix + "limit", fetchPrefix + "offset",
		fetchPrefix + "sql.error", "sql.args.N.type", "sql.args.N.value", "fragment.identifier", "fragment.count", "fragment.index",
	},
	New: func(c *processor.Config) (processor.Processor, error) {
		p, err := processor.ServiceAs[*pool](c, poolName)
		g := &pager{config: c, pool: p}
		g.run, g.errorAttribute = g.generate, fetchPrefix+"sql.error"
		return g, errors.Join(err, checkInitialValues(c))
	},
}

type pager struct {
	source
	config *processor.Config
	pool   *pool
}

// page is what follows a query's condition.
type page struct {
	clause string
	values []record.Value
	offset int64
}

func (g *pager) generate(ctx context.Context, s processor.Session, f processor.FlowFile) (made []processor.FlowFile, err error) {
	limited, cancel, waitErr := within(ctx, g.config, f)
	defer cancel()
	n, incrementErr := newIncrement(g.pool.dialect, g.config, s, f)
	size, sizeErr := recordio.Number(g.config, "Partition Size", f)
	if err := errors.Join(waitErr, incrementErr, sizeErr); err != nil {
		return nil, err
	}
	var upTo []string
	var pages []page
	err = g.pool.use(ctx, func(conn *sql.Conn) (err error) {
		if err = n.probe(limited, conn, false); err == nil && len(n.keys) > 0 {
			if upTo, err = n.highest(limited, conn); upTo == nil {
				return err
			}
		}
		if err == nil {
			pages, err = g.pages(limited, conn, n, upTo, int64(size), f)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(pages) == 0 && g.config.Bool("Output Empty FlowFile on Zero Results") {
		made = append(made, childOf(s, f))
	}
	condition, values := n.condition(true, upTo)
	for _, p := range pages {
		child := childOf(s, f)
		made = append(made, child)
		child.Set(append(argumentAttributes(slices.Concat(values, p.values)), fetchPrefix+"limit", strconv.Itoa(size), fetchPrefix+"offset", strconv.FormatInt(p.offset, 10))...)
		if err := child.SetBytes([]byte("SELECT " + cmp.Or(n.list, "*") + " FROM " + n.from + " WHERE " + condition + p.clause)); err != nil {
			return made, err
		}
	}
	recordio.NumberFragments(made, fetchPrefix+"tableName", n.tableText, fetchPrefix+"columnNames", n.list, fetchPrefix+"whereClause", condition, fetchPrefix+"maxColumnNames", n.maxima)
	if upTo != nil {
		n.save(s, upTo)
	}
	return made, nil
}

func argumentAttributes(values []record.Value) (attributes []string) {
	for i, v := range values {
		prefix, jdbcType := "sql.args."+strconv.Itoa(i+1), "12"
		if v.Kind() == record.Number {
			jdbcType = "3"
		}
		attributes = append(attributes, prefix+".type", jdbcType, prefix+".value", v.Text())
	}
	return attributes
}

func (g *pager) pages(ctx context.Context, q querier, n *increment, upTo []string, size int64, f processor.FlowFile) ([]page, error) {
	partition, err := setting.Evaluate(g.config.Expression("Column for Value Partitioning"), f)
	if err != nil {
		return nil, err
	}
	list := "COUNT(*), 0, COUNT(*) - 1, COUNT(*)"
	if partition != "" {
		name, err := n.parseName(partition, false)
		if err != nil {
			return nil, err
		}
		partition = n.quoteAll(name, ".")
		list = fmt.Sprintf("COUNT(*), MIN(%s), MAX(%[1]s), COUNT(%[1]s)", partition)
	}
	condition, values := n.condition(true, upTo)
	text, args := n.prepared("SELECT "+list+" FROM "+n.from+" WHERE "+condition, values)
	rows, err := texts(ctx, q, text, args...)
	switch {
	case err != nil || rows[0][0] == "0":
		return nil, err
	case size == 0:
		return []page{{}}, nil
	}
	low, lowErr := strconv.ParseInt(rows[0][1], 10, 64)
	high, highErr := strconv.ParseInt(rows[0][2], 10, 64)
	if lowErr != nil || highErr != nil || rows[0][3] != rows[0][0] {
		return nil, fmt.Errorf("%s must hold an integer in every row", partition)
	}
	if uint64(high-low)/uint64(size) >= maxPages {
		return nil, fmt.Errorf("there would be more than %d pages: raise the Partition Size", maxPages)
	}
	order := ""
	if partition == "" {
		var unique []string
		if order, unique, err = g.order(ctx, q, n, f); err == nil && unique != nil && high >= size {
			return n.pagesByKey(ctx, q, unique, upTo, size)
		}
	}
	pages := make([]page, uint64(high-low)/uint64(size)+1)
	for i := range pages {
		start := low + int64(i)*size
		if pages[i] = (page{clause: fmt.Sprintf(" ORDER BY %s LIMIT %d OFFSET %d", order, size, start), offset: start}); partition != "" {
			pages[i].clause = fmt.Sprintf(" AND %s BETWEEN %d AND %d", partition, start, start+min(size-1, high-start))
		}
	}
	return pages, err
}

// pagesByKey bounds each page by values of unique columns. Unlike an offset, those stay right when other rows change.
func (n *increment) pagesByKey(ctx context.Context, q querier, unique, upTo []string, size int64) ([]page, error) {
	span := &increment{dialect: n.dialect, from: n.from, keys: unique}
	if err := span.probe(ctx, q, false); err != nil {
		return nil, err
	}
	order := " ORDER BY " + strings.Join(unique, ", ")
	condition, values := n.condition(true, upTo)
	text, args := n.prepared(fmt.Sprintf("SELECT %s FROM (SELECT %s, ROW_NUMBER() OVER (%s) AS place, COUNT(*) OVER () AS total FROM %s WHERE %s) AS numbered WHERE place %% %d = 0 AND place < total ORDER BY place",
		span.each("understudy_key_%[2]d", ", "), span.keyTexts(), order, n.from, condition, size), values)
	ends, err := texts(ctx, q, text, args...)
	pages := make([]page, len(ends)+1)
	for i, end := range append(ends, nil) {
		bounds, values := span.condition(false, end)
		pages[i], span.mark = page{strings.TrimPrefix(bounds, "1 = 1") + order, values, int64(i) * size}, end
	}
	return pages, err
}

// order leaves no two rows tied, since the database could then put one on two pages and the other on none.
// It also returns the order's columns, if they end in a primary key that can be spelled as text.
func (g *pager) order(ctx context.Context, q querier, n *increment, f processor.FlowFile) (order string, unique []string, err error) {
	order, err = n.Evaluate(g.config.Expression("Custom ORDER BY Column"), f)
	if order == "" && err == nil {
		var columns []column
		columns, err = n.columnsOf(ctx, q, n.table)
		keyed := slices.ContainsFunc(columns, func(c column) bool { return c.primary })
		var names []string
		for _, c := range columns {
			if c.primary || !keyed {
				names = append(names, c.name)
			}
		}
		order = n.quoteAll(names, ", ")
		if keyed {
			unique = n.uniqueKeys(columns)
		}
	}
	return n.each("%[1]s, ", "") + order, unique, err
}

// uniqueKeys returns the maximum-value columns and the rest of the primary key, or nil if that has a column
// whose values may be null or do not compare as their text does.
func (n *increment) uniqueKeys(columns []column) []string {
	unique, primary := slices.Clone(n.keys), slices.DeleteFunc(slices.Clone(columns), func(c column) bool { return !c.primary })
	for _, c := range primary {
		if slices.Contains(n.keyNames, strings.ToLower(c.name)) {
			continue
		}
		base := n.baseOf(c.typeName)
		spelled := base == record.IntType && c.typeName != "year(2)" || base == record.LongType || base == record.StringType && !strings.HasPrefix(c.typeName, "enum")
		rowid := len(primary) == 1 && strings.EqualFold(c.typeName, "integer")
		if !spelled || n.dialect == sqliteDialect && !c.needed && !rowid {
			return nil
		}
		unique = append(unique, n.Quote(n.table[len(n.table)-1])+"."+n.Quote(c.name))
	}
	return unique
}
