// Trial is a service whose probation a test controls. It answers with its version, which is in the file "version".
// Its first health check passes. Each later one lasts while the folder $CONTROL has a file "hold-VERSION",
// and then fails if that has a file "sick-VERSION". It answers its clients all the while.
package main

import (
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"
)

func main() {
	version, err := os.ReadFile("version")
	if err != nil {
		log.Fatal(err)
	}
	has := func(prefix string) bool {
		_, err := os.Stat(filepath.Join(os.Getenv("CONTROL"), prefix+string(version)))
		return err == nil
	}
	var checked atomic.Bool
	http.HandleFunc("/health", func(w http.ResponseWriter, _ *http.Request) {
		if !checked.Swap(true) {
			return
		}
		for has("hold-") {
			time.Sleep(50 * time.Millisecond)
		}
		if has("sick-") {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	http.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(version) })
	log.Fatal(http.ListenAndServe(net.JoinHostPort(os.Getenv("HOST"), os.Getenv("PORT")), nil))
}
