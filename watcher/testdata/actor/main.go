// Actor plays the services of the tests: actor ROLE. The file "part" beside it holds
// its version, and then any of the faults that it should act out.
package main

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

var part []string

func acts(fault string) bool { return slices.Contains(part, fault) }

func main() {
	log.SetFlags(0)
	text, _ := os.ReadFile("part")
	part = append(strings.Fields(string(text)), "")
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM) // The first process of a container has no default for it.
	go func() { <-stop; os.Exit(0) }()
	switch os.Args[1] {
	case "build":
		build()
	case "web":
		web()
	case "db":
		db()
	case "worker":
		worker()
	case "probe":
		_, err := os.Stat(os.Args[2])
		check(err)
	case "spool":
		check(os.WriteFile("spool/"+part[0], nil, 0o600))
		time.Sleep(time.Hour)
	case "do":
		do(os.Args[2:])
	case "idle":
		time.Sleep(time.Hour)
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// stray starts a process that leaves its session, as a daemon does.
func stray() {
	cmd := exec.Command(os.Args[0], "idle")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	check(cmd.Start())
}

func build() {
	fmt.Println("compiling", part[0])
	switch {
	case acts("build-fails"), acts("build-gated") && !gateIsOpen():
		log.Fatal("syntax error on line 7")
	case acts("build-hangs"):
		stray()
		fmt.Println("hanging")
		time.Sleep(time.Hour)
	}
	check(os.WriteFile("build-env", []byte(strings.Join(os.Environ(), "\n")), 0o644))
}

func gateIsOpen() bool {
	_, err := os.Stat(os.Getenv("GATE"))
	return err == nil
}

func listen() net.Listener {
	listener, err := net.Listen("tcp", net.JoinHostPort(os.Getenv("HOST"), os.Getenv("PORT")))
	check(err)
	return listener
}

func web() {
	fmt.Println("web", part[0], "is starting")
	if key := os.Getenv("API_KEY"); key != "" {
		fmt.Print("my key is ", key[:len(key)/2])
		time.Sleep(20 * time.Millisecond)
		fmt.Println(key[len(key)/2:])
	}
	if acts("exits") || acts("refuses:"+os.Getenv("API_KEY")) {
		log.Fatal("cannot find my wits")
	}
	if acts("strays") {
		stray()
	}
	var checks atomic.Int64
	var sick atomic.Bool
	http.HandleFunc("/health", func(w http.ResponseWriter, r *http.Request) {
		if acts("virtual") && r.Host != "app.example.com" {
			w.WriteHeader(http.StatusForbidden)
		} else if sick.Load() || acts("sick") || acts("flaps") && checks.Add(1)%2 == 0 || acts("gated") && !gateIsOpen() {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	answer := func(path string, text func(query string) string) {
		http.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, text(r.URL.RawQuery)) })
	}
	answer("/", func(string) string { return part[0] })
	answer("/pid", func(string) string { return fmt.Sprint(os.Getpid()) })
	answer("/env", func(string) string { return strings.Join(os.Environ(), "\n") })
	answer("/sicken", func(string) string { sick.Store(true); return "ok" })
	answer("/cure", func(string) string { sick.Store(false); return "ok" })
	answer("/crash", func(string) string { time.AfterFunc(20*time.Millisecond, func() { os.Exit(3) }); return "ok" })
	answer("/read", func(name string) string { data, _ := os.ReadFile(name); return string(data) })
	answer("/write", func(name string) string { return fmt.Sprint(os.WriteFile(name, []byte(part[0]), 0o644)) })
	answer("/delete", func(name string) string { return fmt.Sprint(os.Remove(name)) })
	answer("/say", func(text string) string { fmt.Println(text); return "ok" })
	answer("/db", askDB)
	answer("/get", func(address string) string {
		// A name can still lead to a container that has just gone, and then nothing ever answers.
		dial := (&net.Dialer{Timeout: 5 * time.Second}).DialContext
		response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: dial}}).Get("http://" + address)
		if err != nil {
			return err.Error()
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return string(body)
	})
	http.HandleFunc("/stream", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "begun")
		w.(http.Flusher).Flush()
		for !gateIsOpen() {
			time.Sleep(10 * time.Millisecond)
		}
		fmt.Fprint(w, part[0])
	})
	check(http.Serve(listen(), nil))
}

// askDB adds a word to the database, and gives all that it holds.
func askDB(word string) string {
	conn, err := net.Dial("tcp", os.Getenv("DB"))
	if err != nil {
		return err.Error()
	}
	defer conn.Close()
	fmt.Fprintln(conn, word)
	all, _ := io.ReadAll(conn)
	return string(all)
}

// alone fails if another instance has the same data directory.
func alone(dir string) {
	lock, err := syscall.Open(dir+"/lock", syscall.O_CREAT|syscall.O_RDWR, 0o600)
	check(err)
	check(syscall.Flock(lock, syscall.LOCK_EX|syscall.LOCK_NB))
}

func db() {
	alone("store")
	if acts("exits") {
		log.Fatal("cannot read my tables")
	}
	for listener := listen(); ; {
		conn, err := listener.Accept()
		check(err)
		if word, err := bufio.NewReader(conn).ReadString('\n'); err == nil {
			all, _ := os.ReadFile("store/words")
			words := strings.Join(strings.Fields(string(all)+" "+word), " ")
			check(os.WriteFile("store/words", []byte(words), 0o600))
			fmt.Fprint(conn, words)
		}
		conn.Close()
	}
}

func worker() {
	alone("spool")
	if answer := askDB("worker-" + part[0]); !strings.Contains(answer, "worker-") {
		log.Fatal("no database: ", answer)
	}
	check(os.WriteFile("spool/ready-"+part[0], nil, 0o600))
	time.Sleep(time.Hour)
}
