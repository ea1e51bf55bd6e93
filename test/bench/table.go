package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// table has a row for each measure and a column for each contender, both in order of first mention.
type table struct {
	title         string
	rows, columns []string
	cells         map[[2]string]string
}

func newTable(format string, args ...any) *table {
	return &table{title: fmt.Sprintf(format, args...), cells: map[[2]string]string{}}
}

func (t *table) set(column, row, format string, args ...any) {
	if !slices.Contains(t.columns, column) {
		t.columns = append(t.columns, column)
	}
	if !slices.Contains(t.rows, row) {
		t.rows = append(t.rows, row)
	}
	cell := fmt.Sprintf(format, args...)
	t.cells[[2]string{column, row}] = cell
	progress("%s: %s: %s", column, row, cell)
}

// figure returns a cell that holds a number.
func (t *table) figure(column, row string) float64 {
	figure, err := strconv.ParseFloat(t.cells[[2]string{column, row}], 64)
	utilruntime.Must(err)
	return figure
}

func (t *table) print() {
	fmt.Printf("\n| %s | %s |\n|---|%s\n", t.title, strings.Join(t.columns, " | "), strings.Repeat("--:|", len(t.columns)))
	for _, row := range t.rows {
		fmt.Printf("| %s |", row)
		for _, column := range t.columns {
			fmt.Printf(" %s |", t.cells[[2]string{column, row}])
		}
		fmt.Println()
	}
	fmt.Println()
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// percentile takes p from 0 to 99.
func percentile(samples []time.Duration, p int) time.Duration {
	return slices.Sorted(slices.Values(samples))[len(samples)*p/100]
}
