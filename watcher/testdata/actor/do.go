package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"
)

// do plays a command that runs once. Each step is VERB or VERB=ARGUMENT.
func do(steps []string) {
	for _, step := range steps {
		switch verb, argument, _ := strings.Cut(step, "="); verb {
		case "say":
			fmt.Println(os.ExpandEnv(argument))
		case "append":
			file, err := os.OpenFile(argument, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
			check(err)
			fmt.Fprint(file, part[0], " ")
			check(file.Close())
		case "alone":
			alone(argument)
		case "await":
			for _, err := os.Stat(argument); err != nil; _, err = os.Stat(argument) {
				time.Sleep(10 * time.Millisecond)
			}
		case "get":
			response, err := http.Get("http://" + os.ExpandEnv(argument))
			check(err)
			body, _ := io.ReadAll(response.Body)
			fmt.Printf("got %s\n", body)
		case "stray":
			stray()
		case "hang":
			time.Sleep(time.Hour)
		case "exit":
			code, _ := strconv.Atoi(argument)
			os.Exit(code)
		}
	}
}
