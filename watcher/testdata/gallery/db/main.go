// Db is the sample's database. PUT /TABLE makes a table, POST adds a row to it, and GET gives its rows.
package main

import (
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
)

func main() {
	log.SetFlags(0)
	http.HandleFunc("PUT /{table}", withTable(os.O_CREATE|os.O_RDONLY, func(*os.File, http.ResponseWriter, *http.Request) {}))
	http.HandleFunc("GET /{table}", withTable(os.O_RDONLY, func(table *os.File, w http.ResponseWriter, _ *http.Request) {
		_, _ = io.Copy(w, table)
	}))
	http.HandleFunc("POST /{table}", withTable(os.O_APPEND|os.O_WRONLY, func(table *os.File, w http.ResponseWriter, r *http.Request) {
		if _, err := io.Copy(table, r.Body); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}))
	log.Fatal(http.ListenAndServe(net.JoinHostPort(os.Getenv("HOST"), os.Getenv("PORT")), nil))
}

func withTable(flags int, handle func(*os.File, http.ResponseWriter, *http.Request)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != os.Getenv("DB_PASSWORD") {
			http.Error(w, "wrong password", http.StatusForbidden)
			return
		}
		table, err := os.OpenFile(filepath.Join("tables", filepath.Base(r.PathValue("table"))), flags, 0o600)
		if err != nil {
			http.Error(w, "no such table", http.StatusNotFound)
			return
		}
		defer table.Close()
		handle(table, w, r)
	}
}
