// Web takes a photo at PUT /NAME, and shows the tables at GET /. `web migrate` makes the tables that are missing.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"

	"gallery/libs/shared"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) > 1 && os.Args[1] == "migrate" {
		migrate()
		return
	}
	http.HandleFunc("GET /{$}", show)
	http.HandleFunc("PUT /{name}", upload)
	log.Fatal(http.ListenAndServe(net.JoinHostPort(os.Getenv("HOST"), os.Getenv("PORT")), nil))
}

func migrate() {
	for _, table := range shared.Tables {
		if _, err := shared.Query(http.MethodGet, table, ""); err == nil {
			continue
		}
		if _, err := shared.Query(http.MethodPut, table, ""); err != nil {
			log.Fatal(err)
		}
		log.Print("made the table ", table)
	}
}

func show(w http.ResponseWriter, _ *http.Request) {
	var page string
	for _, table := range shared.Tables {
		rows, err := shared.Query(http.MethodGet, table, "")
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		page += table + ":\n" + rows
	}
	fmt.Fprint(w, page)
}

func upload(w http.ResponseWriter, r *http.Request) {
	photo, err := io.ReadAll(r.Body)
	if err == nil {
		err = os.WriteFile(filepath.Join("uploads", filepath.Base(r.PathValue("name"))), photo, 0o644)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}
