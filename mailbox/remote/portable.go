package remote

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rclone/rclone/fs"
	"github.com/rclone/rclone/fs/config/configmap"
	"github.com/rclone/rclone/fs/fspath"
	"github.com/rclone/rclone/lib/encoder"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

// IsConnectionString reports whether a path gives rclone options, some of which (sftp's ssh,
// webdav's bearer_token_command) run programs. No path from an untrusted source may do that unchecked.
func IsConnectionString(path string) bool {
	name, _, _ := strings.Cut(path, ":")
	return path != "" && !IsLocal(path) && (name == "" || strings.Contains(name, ","))
}

// portable lists the options of a backend that may pass from one machine to another. What is not listed
// is refused, so that an option which a later rclone adds is too. Sizes, counts and times need no listing.
type portable struct {
	// plain options hold no secret, and private ones may.
	plain, private string
	// login has the options of which one must be set. Without any, rclone uses a login of the machine's own, or has none.
	login string
}

const azureLogin = "key sas_url connection_string client_secret"

// portableBackends goes by each backend's prefix. Of those with OAuth, it has only the ones whose tokens stay the same when used.
var portableBackends = map[string]portable{
	"alias":    {plain: "remote"},
	"chunker":  {plain: "remote name_format meta_format hash_type fail_hard transactions"},
	"combine":  {plain: "upstreams"},
	"compress": {plain: "remote mode level"},
	"union":    {plain: "upstreams action_policy create_policy search_policy"},
	"crypt": {
		plain:   "remote filename_encryption directory_name_encryption filename_encoding suffix no_data_encryption strict_names server_side_across_configs",
		private: "password password2", login: "password",
	},
	"s3": {
		plain: `provider region endpoint location_constraint acl bucket_acl requester_pays server_side_encryption sse_customer_algorithm
			storage_class disable_checksum force_path_style v2_auth use_dual_stack use_accelerate_endpoint use_arn_region leave_parts_on_error
			no_check_bucket no_head no_head_object disable_http2 directory_markers directory_bucket decompress no_system_metadata`,
		private: `access_key_id secret_access_key sse_kms_key_id sse_customer_key sse_customer_key_base64 sse_customer_key_md5 download_url
			role_arn role_session_name role_external_id ibm_api_key ibm_resource_instance_id ibm_iam_endpoint`,
	},
	"b2": {
		plain:   "endpoint hard_delete disable_checksum sse_customer_algorithm",
		private: "account key download_url sse_customer_key sse_customer_key_base64 sse_customer_key_md5", login: "key",
	},
	"azureblob": {
		plain:   "endpoint access_tier disable_checksum directory_markers hns no_check_container no_head_object",
		private: "account tenant client_id " + azureLogin, login: azureLogin,
	},
	"azurefiles": {plain: "endpoint share_name", private: "account tenant client_id " + azureLogin, login: azureLogin},
	"gcs": {
		plain:   "endpoint object_acl bucket_acl bucket_policy_only location storage_class directory_markers no_check_bucket decompress",
		private: "project_number user_project service_account_credentials",
		// With a token that it cannot use, this backend falls back on the machine's own login.
		login: "service_account_credentials",
	},
	"drive": {
		plain: `scope root_folder_id team_drive shared_with_me use_trash auth_owner_only skip_gdocs skip_shortcuts skip_dangling_shortcuts
			acknowledge_abuse keep_revision_forever disable_http2 server_side_across_configs stop_on_upload_limit stop_on_download_limit
			export_formats import_formats`,
		private: "client_id client_secret token service_account_credentials impersonate resource_key", login: "token service_account_credentials",
	},
	"dropbox": {plain: "batch_mode root_namespace skip_exports", private: "client_id client_secret token impersonate", login: "token"},
	"pcloud":  {plain: "hostname root_folder_id", private: "client_id client_secret token username password", login: "token"},
	"koofr":   {plain: "provider endpoint mountid setmtime", private: "user password", login: "password"},
	"storj":   {plain: "provider satellite_address", private: "access_grant api_key passphrase", login: "access_grant api_key"},
	"swift": {
		plain: "auth region endpoint_type storage_policy no_chunk no_large_objects leave_parts_on_error fetch_until_empty_page",
		private: `user user_id key domain tenant tenant_id tenant_domain storage_url
			application_credential_id application_credential_name application_credential_secret`,
		login: "key application_credential_secret",
	},
	"sftp": {
		plain: `host port host_keys pin_host_key pubkey shell_type hashes disable_hashcheck set_modtime skip_links use_fstat use_insecure_cipher
			disable_concurrent_reads disable_concurrent_writes ciphers key_exchange macs host_key_algorithms copy_is_hardlink`,
		private: "user pass key_pem key_file_pass", login: "pass key_pem",
	},
	"ftp": {
		plain: `host port tls explicit_tls no_check_certificate disable_epsv disable_mlsd disable_utf8 disable_tls13 allow_insecure_tls_ciphers
			writing_mdtm force_list_hidden no_check_upload`,
		private: "user pass",
	},
	"webdav": {plain: "url vendor owncloud_exclude_shares owncloud_exclude_mounts auth_redirect", private: "user pass bearer_token headers"},
	"smb":    {plain: "host port hide_special_share case_insensitive", private: "user pass domain spn workstation"},
}

func listed(list, name string) bool { return slices.Contains(strings.Fields(list), name) }

func isQuantity(option *fs.Option) bool {
	switch option.Default.(type) {
	case int, int64, fs.SizeSuffix, fs.Duration, fs.Tristate, encoder.MultiEncoder:
		return true
	}
	return false
}

// isPortable reports whether an option may travel, and whether only with the login.
func isPortable(info *fs.RegInfo, name string) (may, private bool) {
	backend, option := portableBackends[info.Prefix], info.Options.Get(name)
	if option == nil {
		return false, false
	}
	private = listed(backend.private, name)
	return private || listed(backend.plain, name) || isQuantity(option), private
}

// checkOptions says why a remote with these options cannot travel. Its errors quote no value.
func checkOptions(info *fs.RegInfo, options configmap.Simple) error {
	backend, known := portableBackends[info.Prefix]
	switch {
	case listed("box jottacloud onedrive protondrive", info.Prefix):
		return fmt.Errorf("%s replaces a login's token as it is used, so two machines cannot safely share one", info.Name)
	case listed("local memory cache hasher", info.Prefix):
		return fmt.Errorf("a remote of type %s keeps its data on one machine", info.Name)
	case !known:
		return fmt.Errorf("a login to %s is not known to be safe to copy", info.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(options)) {
		if may, _ := isPortable(info, name); !may {
			return fmt.Errorf("the option %.40q %s", name, whyNotPortable(name))
		}
		if !fitsConfigFile(options[name]) {
			return fmt.Errorf("the option %q has a value that rclone.conf cannot hold as it is", name)
		}
	}
	logins := strings.Fields(backend.login)
	if len(logins) > 0 && !slices.ContainsFunc(logins, func(name string) bool { return options[name] != "" }) {
		return fmt.Errorf("its login is not in its settings, which have no %s", strings.Join(logins, " or "))
	}
	if account := options["service_account_credentials"]; account != "" {
		// Google's other kinds of credentials can name a file or a program.
		var key struct{ Type string }
		if json.Unmarshal([]byte(account), &key) != nil || key.Type != "service_account" {
			return errors.New(`the option "service_account_credentials" is not a service account's key`)
		}
	}
	return nil
}

// whyNotPortable only chooses the words. [portableBackends] decides.
func whyNotPortable(name string) string {
	switch {
	case name == "ssh", name == "use_az", strings.HasSuffix(name, "_command"), strings.HasSuffix(name, "metadata_mapper"):
		return "starts a program"
	case strings.HasPrefix(name, "override."), strings.HasPrefix(name, "global."):
		return "changes rclone's global options"
	case name == "key_file":
		return "names a local file (key_pem can hold the key itself)"
	case name == "known_hosts_file":
		return "names a local file (host_keys can hold the server's keys)"
	case name == "service_account_file":
		return "names a local file (service_account_credentials can hold the key itself)"
	case strings.HasSuffix(name, "_file"), strings.HasSuffix(name, "_path"), listed("unix_socket kerberos_ccache", name):
		return "names a local file"
	case listed("env_auth profile key_use_agent use_msi use_kerberos ask_password", name):
		return "takes the login from the machine that it runs on"
	case listed("session_token auth_token access_token", name):
		return "is a login that soon expires"
	}
	return "is not known to be safe on another machine"
}

// configSyntax is what rclone.conf takes for quoting, or replaces with another option's value.
var configSyntax = lazyregexp.New("`" + `|^"""|%\([^)]+\)s`)

func fitsConfigFile(value string) bool {
	return value != "" && value == strings.TrimSpace(value) && !hasControl(value) && !configSyntax.MatchString(value)
}

func hasControl(text string) bool {
	return !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl)
}

// parseRemote parses a path that has to be on a remote.
func parseRemote(path string, depth int) (fspath.Parsed, error) {
	parsed, err := fspath.Parse(path)
	switch {
	case depth > maxLayers:
		return parsed, errors.New("it wraps itself, or too many others")
	case err != nil || hasControl(parsed.Path):
		return parsed, errors.New("it has a path that rclone cannot use")
	case parsed.Name == "":
		return parsed, errors.New("it leads to a local folder")
	}
	return parsed, nil
}

// changeWrapped is [mapWrapped] in place, with a change that can fail.
func changeWrapped(info *fs.RegInfo, options configmap.Simple, change func(path string) (string, error)) error {
	var failed error
	maps.Copy(options, mapWrapped(info, options, func(path string) string {
		if failed != nil {
			return path
		}
		// A union takes these off first, which makes "name:ro" a local folder.
		mode := ""
		if i := strings.LastIndex(path, ":"); info.Name == "union" && i >= 0 && listed(":ro :nc :writeback", path[i:]) {
			path, mode = path[:i], path[i:]
		}
		path, failed = change(path)
		return path + mode
	}))
	return failed
}

// checkEnvironment refuses where a variable such as RCLONE_S3_SECRET_ACCESS_KEY, which applies to
// every remote of its type, would add this machine's login to a token's remote or change where it leads.
func checkEnvironment(info *fs.RegInfo, options configmap.Simple) error {
	// These go to every server.
	for _, variable := range []string{"RCLONE_HEADER", "RCLONE_HEADER_UPLOAD", "RCLONE_HEADER_DOWNLOAD", "RCLONE_CLIENT_CERT"} {
		if os.Getenv(variable) != "" {
			return fmt.Errorf("this machine's %s would apply to it", variable)
		}
	}
	environment := fs.ConfigMap(info.Prefix, info.Options, "", nil)
	for _, option := range info.Options {
		value, _ := environment.GetPriority(option.Name, configmap.PriorityNormal)
		may, _ := isPortable(info, option.Name)
		_, isSwitch := option.Default.(bool)
		if value != "" && value != options[option.Name] && (!may || !isSwitch && !isQuantity(&option)) {
			return fmt.Errorf("this machine's %s would apply to it", option.EnvVarName(info.Prefix))
		}
	}
	return nil
}
