//go:build servers

package sql

import (
	"fmt"
	"strings"
	"testing"

	"github.com/understudy/understudy/internal/servers"
	"github.com/understudy/understudy/node/processor"
	pt "github.com/understudy/understudy/node/processor/processortest"
)

func TestPostgreSQL(t *testing.T) {
	server := servers.PostgreSQL(t)
	d := database{postgresDialect, server.URL, server.DB}
	d.suite(t)
	t.Run("restart", func(t *testing.T) { d.restart(t, server) })
	t.Run("own types", func(t *testing.T) {
		d.exec(t, "CREATE TABLE own (tags TEXT[], doc JSONB, id UUID, ok BOOLEAN, n NUMERIC, r REAL)")
		in := d.inserter(t, "public.OWN")
		in.Put(`{"tags":["a\"b",null],"doc":{"a":1.10},"id":"00000000-0000-0000-0000-000000000001","ok":true,"n":1.500,"r":0.1}`)
		succeeded(t, in)
		out := pt.Start(t, d.setup(executeSQLRecord, pt.Properties{"Use Avro Logical Types": "true"}))
		out.Put("SELECT * FROM own WHERE doc ?? 'a'")
		same(t, succeeded(t, out)[0].Content, `[{"tags":"{\"a\\\"b\",NULL}","doc":"{\"a\": 1.10}","id":"00000000-0000-0000-0000-000000000001","ok":true,"n":1.500,"r":0.1}]`)
	})
	t.Run("a stuck predecessor is evicted", func(t *testing.T) { d.eviction(t, "pg_sleep") })
	t.Run("a database's own settings change no value", func(t *testing.T) {
		d.exec(t, "CREATE DATABASE legacy ENCODING 'LATIN1' TEMPLATE template0",
			"ALTER DATABASE legacy SET standard_conforming_strings = off", "ALTER DATABASE legacy SET datestyle = 'German'")
		legacy := database{dialect: postgresDialect, url: strings.Replace(server.URL, "/postgres?", "/legacy?", 1)}
		out := pt.Start(t, legacy.setup(executeSQLRecord, pt.Properties{"SQL Query": "SELECT length('é') AS n, chr(233) AS e, '${v}' AS v, DATE '2024-03-02'::text AS d"}))
		out.Put("", "v", `\' AS w, 1 --`)
		same(t, succeeded(t, out)[0].Content, `[{"n":1,"e":"é","v":"\\' AS w, 1 --","d":"2024-03-02"}]`)
	})
}

func TestMariaDB(t *testing.T) {
	server := servers.MariaDB(t)
	d := database{mysqlDialect, server.URL, server.DB}
	d.suite(t)
	t.Run("restart", func(t *testing.T) { d.restart(t, server) })
	t.Run("a stuck predecessor is evicted", func(t *testing.T) { d.eviction(t, "SLEEP") })
	t.Run("years as keys", d.yearKeys)
	t.Run("a lax server cuts nothing short", func(t *testing.T) {
		d.exec(t, "SET GLOBAL sql_mode = ''", "CREATE TABLE narrow (zip VARCHAR(3))")
		h := d.inserter(t, "narrow")
		h.Put(`{"zip":"00501"}`)
		h.Drain()
		same(t, fmt.Sprint(h.Count(failure), d.rows(t, "SELECT * FROM narrow")), "1[]")
	})
}

// MariaDB sorts a YEAR(2) of 2005 after 1999, and yet finds it smaller.
func (d database) yearKeys(t *testing.T) {
	d.exec(t, "CREATE TABLE years (id INT, short YEAR(2) PRIMARY KEY, whole YEAR)", "INSERT INTO years VALUES (-1, 1998, 1998), (0, 1999, 1999)")
	for _, descriptor := range []*processor.Descriptor{queryDatabaseTableRecord, generateTableFetch} {
		h := pt.Start(t, d.setup(descriptor, pt.Properties{"Table Name": "years", maxColumnsName: "id, short"}))
		if descriptor == generateTableFetch {
			h.Put("")
		}
		h.Until("it reads or refuses", func() bool { return h.Count(success) > 0 || len(h.Stats().Bulletins) > 0 })
		if got := fmt.Sprint(h.Stats().Bulletins); h.Count(success) > 0 || !strings.Contains(got, "`short` is a YEAR(2)") {
			t.Errorf("%s made %d FlowFiles, and reports %s", descriptor.Type, h.Count(success), got)
		}
	}

	h := pt.Start(t, d.setup(queryDatabaseTableRecord, pt.Properties{"Table Name": "years", maxColumnsName: "whole"}))
	h.Wait(success, 1)
	d.exec(t, "INSERT INTO years VALUES (1, 2005, 2005)")
	wantEachOnce(t, idsIn(t, h.Wait(success, 2)), 3)

	// A primary key of that type cannot bound pages either.
	setup := d.setup(generateTableFetch, pt.Properties{"Table Name": "years", "Partition Size": "1"})
	setup.Stopped = true
	pager, fetcher := pt.Start(t, setup), pt.Start(t, d.setup(executeSQLRecord, nil))
	pager.Put("")
	pager.RunOnce()
	fetcher.PutAll(pager.Wait(success, 3)...)
	wantEachOnce(t, idsIn(t, succeeded(t, fetcher)), 3)
}

func (d database) restart(t *testing.T, server *servers.Database) {
	d.exec(t, "CREATE TABLE restarted (n INT)")
	h := d.inserter(t, "restarted")
	h.PutAll(numbered(0, 2000)...)
	h.Wait(success, 1)
	server.Kill()
	h.PutAll(numbered(2000, 10)...)
	h.Until("it meets the outage", func() bool { return h.Stats().Failures > 0 })
	server.Start()
	for i, f := range succeeded(t, h) {
		same(t, f.Content, fmt.Sprintf(`{"n":%d}`, i))
	}
	same(t, d.rows(t, "SELECT COUNT(*), COUNT(DISTINCT n) FROM restarted"), "[[2010 2010]]")
}

// The first epoch stalls inside its transaction, holding the receipt, as a frozen worker would.
func (d database) eviction(t *testing.T, sleep string) {
	d.exec(t, "CREATE TABLE stall (seconds INT)", "INSERT INTO stall VALUES (3600)", "CREATE TABLE evicted (n INT)")
	stall := "SELECT " + sleep + "(seconds) FROM stall"
	h := pt.Start(t, d.setup(putDatabaseRecord, pt.Properties{"Table Name": "evicted", "Statement Type": "INSERT", "Post-Processing SQL": stall}))
	h.Put(`{"n":1}`)
	running := "SELECT 1 FROM information_schema.processlist WHERE state = 'User sleep'"
	if d.dialect == postgresDialect {
		running = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
	}
	h.Until("it stalls", func() bool { return d.rows(t, running) != "[]" })
	d.exec(t, "UPDATE stall SET seconds = 0")
	h.Failover()
	succeeded(t, h)
	same(t, d.rows(t, "SELECT * FROM evicted"), "[[1]]")
}
