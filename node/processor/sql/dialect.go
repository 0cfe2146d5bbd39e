package sql

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgconn"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/understudy/understudy/node/record/sqltext"
)

// dialect is what differs between databases.
type dialect struct {
	sqltext.Syntax
	// textType is what CAST calls text.
	textType string
	// maxArguments bounds one statement: the protocol's limit, or for SQLite where binding turns slow.
	maxArguments int
	// describe takes a schema, or "", and a table. It gives each column's name and type, whether it needs
	// a value, and whether it is part of the primary key.
	describe string
	// mark labels a connection with a number, marked lists the connections with that label, and evict ends one.
	mark, marked, evict string
}

var postgresDialect = &dialect{
	Syntax: sqltext.PostgreSQL, textType: "TEXT", maxArguments: 65535,
	describe: `SELECT attname, atttypid::regtype::text, (attnotnull AND NOT atthasdef AND attidentity = '')::int,
			EXISTS (SELECT FROM pg_index WHERE indrelid = attrelid AND indisprimary AND attnum = ANY ((indkey::int2[])[0:indnkeyatts-1]))::int
		FROM pg_attribute WHERE attnum > 0 AND NOT attisdropped
			AND attrelid = to_regclass(concat_ws('.', quote_ident(NULLIF($1, '')), quote_ident($2))) ORDER BY attnum`,
	mark:   `SELECT pg_advisory_xact_lock_shared(%d)`,
	marked: `SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = %d`,
	evict:  `SELECT pg_terminate_backend(%d)`,
}

var mysqlDialect = &dialect{
	Syntax: sqltext.MySQL, textType: "CHAR", maxArguments: 65535,
	describe: `SELECT column_name, IF(column_type LIKE 'bigint%unsigned%', 'decimal', IF(column_type = 'year(2)', column_type, data_type)),
			is_nullable = 'NO' AND column_default IS NULL AND extra = '', column_key = 'PRI'
		FROM information_schema.columns WHERE table_schema = COALESCE(NULLIF(?, ''), DATABASE()) AND table_name = ? ORDER BY ordinal_position`,
	mark:   `DO GET_LOCK(CONCAT('understudy %d ', CONNECTION_ID()), 0)`,
	marked: `SELECT id FROM information_schema.processlist WHERE IS_USED_LOCK(CONCAT('understudy %d ', id))`,
	evict:  `KILL %d`,
}

var sqliteDialect = &dialect{
	Syntax: sqltext.Standard, textType: "TEXT", maxArguments: 128,
	describe: `SELECT name, type, "notnull" AND dflt_value IS NULL AND NOT (pk AND upper(type) = 'INTEGER'), pk > 0
		FROM pragma_table_info(?2, NULLIF(?1, ''))`,
}

// severity says whose fault an error is.
type severity uint8

const (
	permanent   severity = iota // The statement's or its data's.
	transient                   // It met other work, and may succeed later.
	unavailable                 // The server's.
)

func (*dialect) severity(err error) severity {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		switch class := e.Code[:min(2, len(e.Code))]; {
		case class == "40", e.Code == "55P03", e.Code == "57014": // Deadlock or conflict, lock or statement timeout.
			return transient
		case slices.Contains([]string{"08", "53", "57", "58"}, class), e.Code == "25006", e.Routine == "RevalidateCachedQuery":
			return unavailable // Connection, resources, shutdown, I/O; read-only; a table changed under a cached plan.
		}
	}
	if e, ok := errors.AsType[*mysql.MySQLError](err); ok {
		switch e.Number {
		case 1205, 1213, 1317, 1969, 3024: // Lock timeout, deadlock, interrupted, statement timeouts.
			return transient
		case 1021, 1040, 1041, 1047, 1053, 1114, 1290, 1792, 1836, 1927: // Full, not ready, shutdown, read-only, killed.
			return unavailable
		}
	}
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		switch e.Code() & 0xff {
		case sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY:
			return unavailable
		}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return transient
	}
	return permanent
}

var (
	changesRows     = regexp.MustCompile(`(?i)^[\s(]*(insert|update|delete|replace|with|select|call|set|do)\b`)
	endsTransaction = regexp.MustCompile(`(?i)^\s*(begin|start|commit|end|rollback|abort|vacuum|(create|drop)\s+(database|(unique\s+)?index\s+concurrently))\b`)
)

// transactional reports whether text can run inside a transaction without ending it, as MySQL's DDL would.
func (d *dialect) transactional(text string) bool {
	return !slices.ContainsFunc(d.Split(d.Code(text)), func(statement string) bool {
		return !changesRows.MatchString(statement) && (d == mysqlDialect || endsTransaction.MatchString(statement))
	})
}

// tableName is a table's name in its parts, as the database stores them.
type tableName []string

var namePart = regexp.MustCompile("^\\s*(?:\"((?:[^\"]|\"\")+)\"|`([^`]+)`|([^.\"`]*[^.\"`\\s]))\\s*(?:\\.|$)")

// parseName reads a dotted name. A part that is not in quotes is folded as the database would, unless exact is set.
func (d *dialect) parseName(text string, exact bool) (name tableName, err error) {
	for rest := text; rest != "" || name == nil; {
		m := namePart.FindStringSubmatch(rest)
		if m == nil || strings.Contains(rest, "\x00") {
			return nil, fmt.Errorf("%q is not a name", text)
		}
		if d == postgresDialect && !exact {
			m[3] = strings.ToLower(m[3])
		}
		name, rest = append(name, strings.ReplaceAll(m[1], `""`, `"`)+m[2]+m[3]), rest[len(m[0]):]
	}
	return name, nil
}

func (d *dialect) quoteAll(names []string, separator string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = d.Quote(name)
	}
	return strings.Join(quoted, separator)
}

type column struct {
	name, typeName  string
	needed, primary bool
}

func (d *dialect) columnsOf(ctx context.Context, q querier, table tableName) ([]column, error) {
	padded := append([]string{""}, table...)
	rows, err := texts(ctx, q, d.describe, padded[len(padded)-2], padded[len(padded)-1])
	if err == nil && len(rows) == 0 {
		err = fmt.Errorf("there is no table %s, or the user may not see it", d.quoteAll(table, "."))
	}
	columns := make([]column, len(rows))
	for i, row := range rows {
		columns[i] = column{row[0], row[1], row[2] == "1", row[3] == "1"}
	}
	return columns, err
}

// marks returns a parenthesized list of placeholders.
func marks(count int) string { return "(" + strings.Repeat(",?", count)[1:] + ")" }

// rowsOf returns rows of placeholders for VALUES.
func rowsOf(rows, width int) string { return strings.Repeat(","+marks(width), rows)[1:] }
