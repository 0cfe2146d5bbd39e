package sql

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/understudy/understudy/node/flowfile"
	"github.com/understudy/understudy/node/processor"
	"github.com/understudy/understudy/node/processor/recordio"
	"github.com/understudy/understudy/node/record"
)

var (
	queryDatabaseTable       = tableDescriptor("QueryDatabaseTable", "Reads a table's new rows, as an Avro data file.")
	queryDatabaseTableRecord = tableDescriptor("QueryDatabaseTableRecord", "Reads a table's new rows, and writes them with a record writer.", recordio.WriterProperty("qdbtr-record-writer"))
)

const atMaximum = "Start at Current Maximum Values"

func tableDescriptor(name, summary string, own ...processor.Property) *processor.Descriptor {
	return &processor.Descriptor{
		Type: name, Summary: summary, Input: processor.InputForbidden, Serial: true, PrimaryOnly: true,
		Properties: slices.Concat(incrementProperties(), own, resultProperties("qdbt"), []processor.Property{
			{Name: "Custom Query", OldNames: []string{"db-fetch-sql-query"}, Summary: "A query to read in place of the table, whose name it takes.", Scope: processor.Environment},
			{Name: "Initial Load Strategy", OldNames: []string{"initial-load-strategy"}, Summary: "Whether the rows that are there at the first run are read.", Default: "Start at Beginning", Allowed: []string{"Start at Beginning", atMaximum}},
			{Name: "Output Batch Size", OldNames: []string{"qdbt-output-batch-size"}, Kind: processor.Integer, Scope: processor.Environment, Default: "0",
				Summary: "With maximum-value columns, how many FlowFiles are passed on at a time. Zero is all of a run."},
			{Name: "Maximum Number of Fragments", OldNames: []string{"qdbt-max-frags"}, Kind: processor.Integer, Scope: processor.Environment, Default: "0",
				Summary: "How many FlowFiles end a run. Rows with equal keys always stay in one run. Zero is no limit."},
			{Name: "Transaction Isolation Level", OldNames: []string{"transaction-isolation-level"}, Unsupported: "each run is one statement, at the database's default level"},
		}),
		Dynamic:       initialValue,
		Obsolete:      []string{"Fetch Size", "Set Auto Commit", "auto-commit"}, // Rows always stream.
		Relationships: []string{success},
		Writes:        []string{"tablename", "querydbtable.row.count", "maxvalue.COLUMN", "fragment.identifier", "fragment.count", "fragment.index", flowfile.MimeType, recordio.Count},
		New: func(c *processor.Config) (processor.Processor, error) {
			p, err := processor.ServiceAs[*pool](c, poolName)
			return &tableReader{config: c, pool: p}, errors.Join(err, checkInitialValues(c))
		},
	}
}

type tableReader struct {
	config *processor.Config
	pool   *pool
	host   processor.Host
}

func (t *tableReader) Start(_ context.Context, host processor.Host) error {
	t.host = host
	return nil
}

func (t *tableReader) Trigger(ctx context.Context, s processor.Session) error {
	n, err := newIncrement(t.pool.dialect, t.config, s, nil)
	if err != nil {
		return err
	}
	limited, cancel, waitErr := within(ctx, t.config, nil)
	defer cancel()
	shape, shapeErr := shapeOf(t.config, nil)
	if err := errors.Join(waitErr, shapeErr); err != nil {
		return err
	}
	return t.pool.use(ctx, func(conn *sql.Conn) error {
		// In SQLite a column of integers may hold anything.
		if err := n.probe(limited, conn, n.list == "" && n.dialect != sqliteDialect); err != nil {
			return err
		}
		if !n.begun && len(n.keys) > 0 && t.config.Text("Initial Load Strategy") == atMaximum {
			mark, err := n.highest(limited, conn)
			n.save(s, mark)
			return err
		}
		text, args := n.query()
		rows, err := conn.QueryContext(limited, text, args...)
		if err != nil {
			return err
		}
		defer rows.Close()
		result, err := newResult(n.dialect, shape, rows, len(n.keys)-len(n.shown))
		if err == nil {
			err = result.keyBy(n.shown)
		}
		if err == nil {
			err = t.emit(limited, s, n, result)
		}
		if err = cmp.Or(err, rows.Err()); result == nil || result.more {
			cancel() // Closing would first read all the rest.
		}
		return err
	})
}

// query orders rows by their key. The first run also takes those that have none, ahead of the others.
func (n *increment) query() (string, []any) {
	list, order := cmp.Or(n.list, "*"), ""
	if len(n.keys) > 0 {
		if order = " ORDER BY "; n.shown == nil {
			list += "\n, " + n.keyTexts()
		}
		if !n.begun {
			order += "(" + n.each("%[1]s IS NOT NULL", " AND ") + "), "
		}
		order += strings.Join(n.keys, ", ")
	}
	condition, values := n.condition(n.begun, nil)
	return n.prepared("SELECT "+list+" FROM "+n.from+" WHERE "+condition+order, values)
}

// emit commits only between two keys, so that the mark tells exactly which rows have been read.
func (t *tableReader) emit(ctx context.Context, s processor.Session, n *increment, r *result) error {
	batchSize, limit := t.config.Int("Output Batch Size"), t.config.Int("Maximum Number of Fragments")
	var made []processor.FlowFile
	for total := 1; r.more; total++ {
		f := s.Create("tablename", n.tableText)
		count, err := r.writeNext(ctx, f)
		if err != nil {
			return err
		}
		f.Set("querydbtable.row.count", strconv.Itoa(count))
		f.Report(flowfile.Event{Type: flowfile.Receive, Transit: t.pool.transit})
		made = append(made, f)

		keyed := !slices.ContainsFunc(r.lastKey, record.Value.IsNull)
		between := keyed && !r.splitsKey()
		last := !r.more || limit > 0 && total >= limit && (between || len(n.keys) == 0)
		if !last && (!between || batchSize == 0 || len(made) < batchSize) {
			continue
		}
		var mark []string
		for i := 0; keyed && i < len(r.lastKey); i++ {
			mark = append(mark, r.lastKey[i].Text())
		}
		n.save(s, mark)
		if r.maxRows > 0 {
			recordio.NumberFragments(made)
		}
		for _, f := range made {
			for i, value := range mark {
				f.Set("maxvalue."+n.keyNames[i], value)
			}
			f.Transfer(success)
		}
		if err := s.Commit(); err != nil || last || t.host.BackPressure() {
			return err
		}
		made = nil
	}
	return nil
}
