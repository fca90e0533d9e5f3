// Usage: go run . native|http ADDRESS DATABASE STATEMENT. Prints what each call gave, as JSON.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	address, database, statement := os.Args[2], os.Args[3], os.Args[4]
	protocol := clickhouse.Native
	if os.Args[1] == "http" {
		protocol = clickhouse.HTTP
	}
	options := &clickhouse.Options{
		Addr:        []string{address},
		Protocol:    protocol,
		Auth:        clickhouse.Auth{Database: database},
		Compression: &clickhouse.Compression{Method: clickhouse.CompressionLZ4},
	}
	conn, err := clickhouse.Open(options)
	check(err)
	// Grafana bounds every answer with this setting.
	ctx := clickhouse.Context(context.Background(), clickhouse.WithSettings(clickhouse.Settings{"limit": 100000}))

	var imported, jobs uint64
	var sum *int64
	rows, err := clickhouse.OpenDB(options).QueryContext(ctx, statement)
	check(err)
	columns, err := rows.Columns()
	check(err)
	cells := make([]any, len(columns))
	for i := range cells {
		cells[i] = new(any)
	}
	cells[6] = &imported
	for rows.Next() {
		check(rows.Scan(cells...))
	}
	check(rows.Err())

	batch, err := conn.PrepareBatch(ctx, "INSERT INTO t")
	check(err)
	check(batch.Append(int64(3)))
	check(batch.Send())
	check(conn.Exec(ctx, statement))
	failure := conn.Exec(ctx, "IMPORT FROM")
	check(conn.QueryRow(ctx, "SELECT sum(n) FROM t").Scan(&sum))
	check(conn.QueryRow(ctx, "SELECT count() FROM chgate('SHOW JOBS') WHERE target = ?", database+".t").Scan(&jobs))
	check(json.NewEncoder(os.Stdout).Encode(map[string]any{
		"imported": imported,
		"sum":      sum,
		"jobs":     jobs,
		"failure":  failure != nil && strings.Contains(failure.Error(), "expected a name"),
	}))
}
