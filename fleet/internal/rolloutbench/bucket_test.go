//go:build unix

package rolloutbench

import (
	"crypto/md5"
	"encoding/xml"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	_ "github.com/rclone/rclone/backend/s3" // the machines' remote

	"github.com/fleetpost/fleetpost/fleet/settings"
)

const (
	sharedFolder = settings.DefaultCoordDir + "/"
	pulseFolder  = sharedFolder + ".pulse/"
	// pageSize is the most that S3 lists in one answer.
	pageSize = 1000
	s3Time   = "2006-01-02T15:04:05.000Z"
)

// bucket is an S3 server in memory, which counts the requests of one machine at a time.
// Unlike `rclone serve s3` it costs little beside its clients, and can hide the crowd from one of them.
type bucket struct {
	t      testing.TB
	remote string

	mu sync.Mutex
	// folders has the entries of each prefix, by their whole keys. A subfolder's is nil.
	folders map[string]map[string]*object
	client  client
	tally   tally
}

// client is the machine that is being served.
type client struct {
	name string
	// seesAll is unset if its listings show only what is its own or the sender's.
	seesAll bool
}

type object struct {
	data         []byte
	etag, writer string
	modified     time.Time
}

func newBucket(t testing.TB) *bucket {
	b := &bucket{t: t, folders: make(map[string]map[string]*object)}
	server := httptest.NewServer(b)
	t.Cleanup(server.Close)
	b.remote = fmt.Sprintf(":s3,provider=Other,endpoint='%s',access_key_id=loopback,secret_access_key=not-a-secret:bucket/", server.URL)
	return b
}

// count gives the requests that a client makes during work.
func (b *bucket) count(c client, work func()) tally {
	b.mu.Lock()
	b.client, b.tally = c, tally{}
	b.mu.Unlock()
	work()
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.tally
}

// pulse leaves all that others would see of a machine's cycle in which nothing happens.
func (b *bucket) pulse(machine string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, o := range b.folders[pulseFolder] {
		if o.writer == machine {
			o.modified = time.Now()
		}
	}
}

func (b *bucket) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	sent, err := io.ReadAll(r.Body)
	if err != nil {
		b.t.Errorf("%s %s: %v", r.Method, r.URL, err)
	}
	status, body := b.answer(w.Header(), r, sent)
	if r.Method != http.MethodHead {
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	}
	w.WriteHeader(status)
	_, _ = w.Write(body) // The client reports an answer that breaks off.
}

func (b *bucket) answer(header http.Header, r *http.Request, sent []byte) (status int, body []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	key := strings.TrimPrefix(strings.TrimPrefix(r.URL.Path, "/bucket"), "/")
	status = http.StatusOK
	var c cost
	switch {
	case r.Method == http.MethodGet && key == "":
		c.listings, key, body = 1, r.URL.Query().Get("prefix"), b.list(r.URL.Query())
	case r.Method == http.MethodGet || r.Method == http.MethodHead:
		c.others = 1
		status, body = b.read(header, r.Method, key)
	case r.Method == http.MethodPut && key == "":
		c.uploads = 1 // It makes sure of the bucket.
	case r.Method == http.MethodPut:
		c.uploads = 1
		status, body = b.write(header, key, r.Header.Get("X-Amz-Copy-Source"), sent)
	case r.Method == http.MethodDelete:
		c.others, status = 1, http.StatusNoContent
		b.remove(key)
	default:
		b.t.Errorf("the bucket cannot answer %s %s", r.Method, r.URL)
		status = http.StatusBadRequest
	}
	c.bytes = float64(len(body))
	p := purposeOf(b.client.name, strings.TrimPrefix(key, sharedFolder), c.uploads == 0, status == http.StatusOK)
	b.tally[p] = b.tally[p].plus(c)
	return status, body
}

func folderOf(key string) string {
	folder, _ := path.Split(strings.TrimSuffix(key, "/"))
	return folder
}

const noSuchKey = "<Error><Code>NoSuchKey</Code></Error>"

func (b *bucket) read(header http.Header, method, key string) (status int, body []byte) {
	status, body = http.StatusNotFound, []byte(noSuchKey)
	if o := b.folders[folderOf(key)][key]; o != nil {
		status, body = http.StatusOK, o.data
		header.Set("ETag", o.etag)
		header.Set("Last-Modified", o.modified.UTC().Format(http.TimeFormat))
		header.Set("Content-Length", strconv.Itoa(len(o.data)))
	}
	if method == http.MethodHead {
		return status, nil
	}
	return status, body
}

func (b *bucket) write(header http.Header, key, source string, data []byte) (status int, body []byte) {
	if source != "" {
		from, _ := url.PathUnescape(strings.TrimPrefix(strings.TrimPrefix(source, "/"), "bucket/")) // A bad name finds nothing.
		status, data = b.read(http.Header{}, http.MethodGet, from)
		if status != http.StatusOK {
			return status, data
		}
		body = []byte("<CopyObjectResult></CopyObjectResult>")
	}
	o := &object{data, fmt.Sprintf(`"%x"`, md5.Sum(data)), b.client.name, time.Now()}
	header.Set("ETag", o.etag)
	for entry := o; key != ""; key, entry = folderOf(key), nil {
		if b.folders[folderOf(key)] == nil {
			b.folders[folderOf(key)] = make(map[string]*object)
		}
		b.folders[folderOf(key)][key] = entry
	}
	return http.StatusOK, body
}

// remove also takes away the folders that it leaves empty.
func (b *bucket) remove(key string) {
	for ; key != "" && len(b.folders[key]) == 0; key = folderOf(key) {
		delete(b.folders[folderOf(key)], key)
	}
}

type listing struct {
	XMLName        xml.Name `xml:"ListBucketResult"`
	IsTruncated    bool
	NextMarker     string `xml:",omitempty"`
	Contents       []listedFile
	CommonPrefixes []listedFolder
}

type listedFile struct {
	Key, LastModified, ETag, StorageClass string
	Size                                  int
}

type listedFolder struct{ Prefix string }

func (b *bucket) list(query url.Values) []byte {
	if query.Get("delimiter") != "/" || query.Has("list-type") {
		b.t.Errorf("the bucket cannot list %s", query.Encode())
	}
	entries, marker := b.folders[query.Get("prefix")], query.Get("marker")
	keys := slices.DeleteFunc(slices.Collect(maps.Keys(entries)), func(key string) bool { return key <= marker || b.hides(key, entries[key]) })
	slices.Sort(keys)
	var page listing
	if len(keys) > pageSize {
		keys = keys[:pageSize]
		page.IsTruncated, page.NextMarker = true, keys[pageSize-1]
	}
	for _, key := range keys {
		if o := entries[key]; o != nil {
			page.Contents = append(page.Contents, listedFile{key, o.modified.UTC().Format(s3Time), o.etag, "STANDARD", len(o.data)})
		} else {
			page.CommonPrefixes = append(page.CommonPrefixes, listedFolder{key})
		}
	}
	body, _ := xml.Marshal(page) // It is plain data.
	return body
}

func (b *bucket) hides(key string, o *object) bool {
	if b.client.seesAll || key == pulseFolder {
		return false
	}
	owner, _, _ := strings.Cut(strings.TrimPrefix(key, sharedFolder), "/")
	if o != nil {
		owner = o.writer
	}
	return owner != b.client.name && owner != senderName
}
