// Worker adds each uploaded photo to every table that lacks it.
package main

import (
	"log"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"gallery/libs/shared"
)

func main() {
	log.SetFlags(0)
	for range time.Tick(200 * time.Millisecond) {
		for _, table := range shared.Tables {
			if err := fill(table); err != nil {
				log.Print(err)
			}
		}
	}
}

func fill(table string) error {
	photos, err := os.ReadDir("incoming")
	if err != nil {
		return err
	}
	rows, err := shared.Query(http.MethodGet, table, "")
	if err != nil {
		return err
	}
	for _, photo := range photos {
		if slices.Contains(strings.Split(rows, "\n"), photo.Name()) {
			continue
		}
		if _, err := shared.Query(http.MethodPost, table, photo.Name()+"\n"); err != nil {
			return err
		}
	}
	return nil
}
