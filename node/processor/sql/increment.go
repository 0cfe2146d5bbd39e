package sql

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/understudy/understudy/node/expression"
	"github.com/understudy/understudy/node/processor"
	"github.com/understudy/understudy/node/processor/setting"
	"github.com/understudy/understudy/node/record"
)

const (
	maxColumnsName = "Maximum-value Columns"
	whereName      = "Additional WHERE Clause"
	initialPrefix  = "initial.maxvalue."
)

func incrementProperties() []processor.Property {
	return []processor.Property{
		poolProperty(), typeProperty("db-fetch-db-type"), dialectService, waitProperty(),
		{Name: "Table Name", Summary: "The table or view.", Scope: processor.PerFlowFile, Required: true},
		{Name: "Columns to Return", Summary: "A select list. By default all columns.", Scope: processor.PerFlowFile},
		{Name: maxColumnsName, Summary: "Columns that only grow, the fastest first. Each run takes the rows beyond the highest so far. Without them it takes all.", Scope: processor.PerFlowFile},
		{Name: whereName, OldNames: []string{"db-fetch-where-clause"}, Summary: "A further condition.", Scope: processor.PerFlowFile},
	}
}

var initialValue = &processor.Property{Name: initialPrefix + "COLUMN", Summary: "The value to start beyond.", Scope: processor.PerFlowFile}

func checkInitialValues(c *processor.Config) error {
	for _, v := range c.Dynamic {
		if !strings.HasPrefix(v.Name, initialPrefix) {
			return setting.Errorf(v.Name, "an added property must be named %sCOLUMN", initialPrefix)
		}
	}
	return nil
}

// increment is the part of a table that has not been read. Rows are ordered by their maximum-value
// columns together, and the mark is the highest such key that has been read, in the database's own text.
type increment struct {
	*dialect
	table                                tableName
	tableText, from, list, where, maxima string
	keys                                 []string // The quoted maximum-value columns.
	keyNames                             []string // Their names in lower case.
	whole                                []bool   // Whether each holds integers.
	// shown names the keys as a result does, if all are integers among its columns. Other keys must be asked for as text.
	shown []string

	stateKey string
	// begun says that a run has been committed. The mark is still empty if no row had a key.
	begun bool
	mark  []string
}

func newIncrement(d *dialect, c *processor.Config, s processor.Session, attributes expression.Attributes) (*increment, error) {
	n := &increment{dialect: d}
	var custom string
	var errs [6]error
	n.tableText, errs[0] = setting.Evaluate(c.Expression("Table Name"), attributes)
	n.maxima, errs[1] = setting.Evaluate(c.Expression(maxColumnsName), attributes)
	n.list, errs[2] = d.Evaluate(c.Expression("Columns to Return"), attributes)
	n.where, errs[3] = d.Evaluate(c.Expression(whereName), attributes)
	custom, errs[4] = d.Evaluate(c.Expression("Custom Query"), attributes)
	n.table, errs[5] = d.parseName(n.tableText, false)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	if n.from = d.quoteAll(n.table, "."); custom != "" {
		n.from = "(" + strings.TrimRight(custom, "; \t\r\n") + "\n) AS " + d.Quote(n.table[len(n.table)-1])
	}
	var initial []string
	for text := range strings.FieldsFuncSeq(n.maxima, func(r rune) bool { return r == ',' }) {
		name, err := d.parseName(text, false)
		if err != nil {
			return nil, err
		}
		n.keyNames = append(n.keyNames, strings.ToLower(name[len(name)-1]))
		// With the table's name, SQLite cannot take a misspelled column for text.
		n.keys = append(n.keys, d.Quote(n.table[len(n.table)-1])+"."+d.Quote(name[len(name)-1]))
		if i := slices.IndexFunc(c.Dynamic, func(v processor.Value) bool { return strings.EqualFold(v.Name, initialPrefix+name[len(name)-1]) }); i >= 0 {
			value, err := c.Dynamic[i].Expression.Evaluate(attributes)
			if err != nil {
				return nil, err
			}
			initial = append(initial, value)
		}
	}
	if len(c.Dynamic) > 0 && len(initial) != len(n.keys) {
		return nil, fmt.Errorf("give each of the %s an %sCOLUMN, or none", maxColumnsName, initialPrefix)
	}
	n.stateKey = "v1/" + strings.Join(n.table, ".") + "/" + strings.ToLower(strings.ReplaceAll(n.maxima, " ", ""))
	n.mark, n.begun = initial, initial != nil
	return n, n.load(s)
}

func (n *increment) load(s processor.Session) error {
	stored, ok := s.State(processor.Cluster, n.stateKey)
	if !ok {
		return nil
	}
	n.begun, n.mark = true, nil
	if err := json.Unmarshal([]byte(stored), &n.mark); err != nil || len(n.mark) != 0 && len(n.mark) != len(n.keys) {
		return fmt.Errorf("the state %s must be a JSON list with a string for each column", n.stateKey)
	}
	return nil
}

// save moves the mark in the same commit as the rows up to it.
func (n *increment) save(s processor.Session, mark []string) {
	if len(n.keys) > 0 {
		stored, _ := json.Marshal(append([]string{}, mark...)) // Strings cannot fail.
		s.SetState(processor.Cluster, n.stateKey, string(stored))
	}
}

// probe learns the keys' types and, with star, whether "*" shows them.
func (n *increment) probe(ctx context.Context, q querier, star bool) error {
	if len(n.keys) == 0 {
		return nil
	}
	list := strings.Join(n.keys, ", ")
	if star {
		list += ", " + n.Quote(n.table[len(n.table)-1]) + ".*"
	}
	columns, err := n.describe(ctx, q, list)
	if err != nil {
		return err
	}
	for i, c := range columns[:len(n.keys)] {
		if n.dialect == mysqlDialect && c.DatabaseTypeName() == "YEAR" {
			if err := n.refuseShortYear(ctx, q, n.keys[i]); err != nil {
				return err
			}
		}
		base := n.baseOf(c.DatabaseTypeName())
		integers := base == record.IntType || base == record.LongType
		n.whole = append(n.whole, integers || base == record.Unknown)
		if integers && slices.ContainsFunc(columns[len(n.keys):], func(o *sql.ColumnType) bool { return o.Name() == c.Name() }) {
			n.shown = append(n.shown, c.Name())
		}
	}
	if len(n.shown) < len(n.keys) {
		n.shown = nil
	}
	return nil
}

func (n *increment) describe(ctx context.Context, q querier, list string) ([]*sql.ColumnType, error) {
	rows, err := q.QueryContext(ctx, "SELECT "+list+" FROM "+n.from+" WHERE 1 = 0")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	return columns, cmp.Or(err, rows.Err())
}

// refuseShortYear fails for MariaDB's YEAR(2). The driver hides a year's width, but the precision of a sum shows it.
func (n *increment) refuseShortYear(ctx context.Context, q querier, key string) error {
	columns, err := n.describe(ctx, q, key+" + 0.0")
	if err != nil {
		return err
	}
	if precision, scale, ok := columns[0].DecimalSize(); ok && precision-scale < 4 {
		return fmt.Errorf("%s is a YEAR(2), which sorts as a whole year but compares as two digits, so rows would be missed: change its type to YEAR", key)
	}
	return nil
}

func (n *increment) each(form, separator string) string {
	parts := make([]string, len(n.keys))
	for i, key := range n.keys {
		parts[i] = fmt.Sprintf(form, key, i)
	}
	return strings.Join(parts, separator)
}

// keyTexts is a select list that gives a row's key as a mark.
func (n *increment) keyTexts() string {
	return n.each("CAST(%s AS "+n.textType+") AS understudy_key_%d", ", ")
}

// condition selects the rows beyond the mark and, unless upTo is nil, not beyond that. Its values are those
// of the mark and of upTo. Rows with a null in their key have no place in the order, so keyed leaves them out.
func (n *increment) condition(keyed bool, upTo []string) (text string, values []record.Value) {
	conditions := []string{"1 = 1"}
	if keyed && len(n.keys) > 0 {
		conditions[0] = n.each("%[1]s IS NOT NULL", " AND ")
	}
	for i, bound := range [][]string{n.mark, upTo} {
		if len(bound) > 0 {
			conditions = append(conditions, "("+strings.Join(n.keys, ", ")+")"+[]string{" > ", " <= "}[i]+marks(len(bound)))
		}
		for k, text := range bound {
			v := record.StringValue(text)
			if number := record.Recognize(text); n.whole[k] && number.Kind() == record.Number {
				v = number
			}
			values = append(values, v)
		}
	}
	if n.where != "" {
		conditions = append(conditions, "("+n.where+"\n)")
	}
	return strings.Join(conditions, " AND "), values
}

func (d *dialect) prepared(text string, values []record.Value) (_ string, args []any) {
	for _, v := range values {
		args = append(args, d.argument(v))
	}
	text, _ = d.Placeholders(text)
	return text, args
}

// highest returns the highest key beyond the mark, or nil.
func (n *increment) highest(ctx context.Context, q querier) ([]string, error) {
	condition, values := n.condition(true, nil)
	text, args := n.prepared("SELECT "+n.keyTexts()+" FROM "+n.from+" WHERE "+condition+" ORDER BY "+n.each("%[1]s DESC", ", ")+" LIMIT 1", values)
	rows, err := texts(ctx, q, text, args...)
	if len(rows) == 0 {
		return nil, err
	}
	return rows[0], err
}
