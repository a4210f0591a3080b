// Package shared is the code that both the web service and the worker use.
package shared

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
)

// Query sends one request to the database.
func Query(method, table, row string) (string, error) {
	request, err := http.NewRequest(method, "http://"+os.Getenv("DB")+"/"+table, strings.NewReader(row))
	if err != nil {
		return "", err
	}
	request.SetBasicAuth("gallery", os.Getenv("DB_PASSWORD"))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	rows, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s", table, rows)
	}
	return string(rows), err
}
