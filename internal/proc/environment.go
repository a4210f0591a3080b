package proc

import (
	"os"
	"slices"
	"strings"
)

// Inherit gives the entries of this process's environment whose names are listed, in any case.
func Inherit(names ...string) (environment []string) {
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if slices.ContainsFunc(names, func(wanted string) bool { return strings.EqualFold(wanted, name) }) {
			environment = append(environment, entry)
		}
	}
	return environment
}

// ProxyVariables names, for [Inherit], those that lead a program through a proxy. Their values can hold a password.
func ProxyVariables() []string {
	return []string{"HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY", "NO_PROXY"}
}

// CertificateVariables names those that give a program a file or a folder of certificates to trust.
func CertificateVariables() []string {
	return []string{
		"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "PIP_CERT", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO",
	}
}
