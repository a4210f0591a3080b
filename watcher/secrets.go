package watcher

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
)

// Secrets gives the values in the services' secrets file, so that the caller can keep them from leaving the machine.
func (k Keepers) Secrets() []string { return slices.Collect(maps.Values(k.watcher.begin().secrets)) }

// secretsOf gives the values of the secrets that a service names.
func (o *operation) secretsOf(service string, names []string) (map[string]string, error) {
	if len(names) == 0 {
		return nil, nil
	}
	if o.secretsErr != nil {
		return nil, o.secretsErr
	}
	values := map[string]string{}
	var missing []string
	for _, name := range names {
		values[name] = o.secrets[name]
		if values[name] == "" {
			missing = append(missing, name)
		}
	}
	if len(missing) == 0 {
		return values, nil
	}
	lack := fault.New(fault.NotFound, "%s needs the secret %s, which %s does not have", service, strings.Join(missing, " and "), o.config.Machine)
	if o.config.SecretsFile == "" {
		return nil, lack.Fix("Write %s=... in a file there, and name that file as WATCHER_SECRETS_FILE in its settings.", missing[0])
	}
	return nil, lack.Fix("Add %s=... to the file that WATCHER_SECRETS_FILE names there.", missing[0])
}

func (t *turn) digestSecrets(values map[string]string) string {
	if len(values) == 0 {
		return ""
	}
	mac := hmac.New(sha256.New, []byte(t.Key))
	for _, name := range slices.Sorted(maps.Keys(values)) {
		fmt.Fprintf(mac, "%q=%q", name, values[name])
	}
	return hex.EncodeToString(mac.Sum(nil))
}

// presentSecrets gives what the file has of those names, and of the ones that the service's kept releases need.
func (o *operation) presentSecrets(service string, names []string) record.Values {
	if state, err := record.Load(o.config.Dir, service); err == nil {
		names = slices.Concat(names, state.SecretNames())
	}
	values := record.Values{}
	for _, name := range names {
		if value := o.secrets[name]; value != "" {
			values[name] = value
		}
	}
	return values
}

// outdatedSecrets names those with which the live release last served, and for which the file has another value or none.
func (o *operation) outdatedSecrets(live *record.Release) []string {
	return record.KeptSecrets(o.config.Dir, live.Spec.Service, live.Number).Differing(o.secrets, live.Spec.Settings.Secrets)
}
