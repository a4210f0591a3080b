package secrets

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unsafe"

	"github.com/fleetpost/fleetpost/internal/plaintext"
)

// Limits on what one file's archives unpack to, past which it is taken for a decompression bomb.
const (
	maxDepth = 10
	// A file may unpack to freeBytes, and maxRatio times as much as has been read of it. Deflate
	// gives at most 1,032 times, so a disk image full of zeros passes if it was compressed once.
	freeBytes = 1 << 30
	maxRatio  = 1100
)

// Why a file could not be searched to its end.
var (
	ErrTooDeep  = fmt.Errorf("it has archives more than %d deep", maxDepth)
	ErrTooLarge = fmt.Errorf("it unpacks to over %d GiB and %d times its size", freeBytes>>30, maxRatio)
)

// Found is the error for a file that holds a secret.
type Found struct {
	// What is the kind of secret, and Entry the masked name of the file in an archive that holds it, if any.
	What, Entry string
}

func (f *Found) Error() string {
	if f.Entry == "" {
		return f.What
	}
	return fmt.Sprintf("%s in %q", f.What, f.Entry)
}

// FileScanner searches files of any length and type, one at a time, in bounded memory.
type FileScanner struct {
	scanner *Scanner
	// layers keep their buffers from one file, and one entry, to the next.
	layers [maxDepth + 1]*layer
	// allowance is how many more bytes may be searched.
	allowance int64
	// err ends the search. Any other failure to read is only a damaged archive.
	err error
}

// Files makes a scanner for files.
func (s *Scanner) Files() *FileScanner { return &FileScanner{scanner: s} }

// Scan reads all of a file, and of the tar, gzip and zip archives in it. It fails with
// a [*Found], [ErrTooDeep], [ErrTooLarge] or the error of file, as soon as it comes to one.
func (f *FileScanner) Scan(file io.Reader) error {
	f.allowance, f.err = freeBytes, nil
	f.scan(readerFunc(func(buffer []byte) (int, error) {
		n, err := file.Read(buffer)
		f.allowance += int64(n) * maxRatio
		if err != nil && !errors.Is(err, io.EOF) {
			f.fail(err)
		}
		return n, err
	}), "", 0, false)
	return f.err
}

func (f *FileScanner) fail(err error) {
	if f.err == nil {
		f.err = err
	}
}

// layer is a file that is being read: the outermost, or one in an archive.
type layer struct {
	files *FileScanner
	name  string
	depth int
	// source gives the bytes, and buffered reads ahead in them.
	source   io.Reader
	buffered *bufio.Reader
	window   window
	unpacker
}

// scan searches all of one layer's bytes as they are, and unpacks the archives among them.
// So whatever cannot be unpacked, being damaged or encrypted, has still been searched.
func (f *FileScanner) scan(source io.Reader, name string, depth int, inProgram bool) {
	if depth > maxDepth {
		f.fail(ErrTooDeep)
		return
	}
	if f.layers[depth] == nil {
		f.layers[depth] = &layer{files: f, depth: depth, buffered: bufio.NewReaderSize(nil, 64<<10), window: window{Scanner: f.scanner}}
	}
	l := f.layers[depth]
	start := make([]byte, tarBlock)
	n, _ := io.ReadFull(source, start) // It is short, or damaged, or f.err is set.
	start = start[:n]
	l.name, l.source = name, io.MultiReader(bytes.NewReader(start), source)
	l.window.reset(inProgram || isProgram(start) && !isTar(start))
	if isTar(start) {
		l.unpackTar()
	}
	l.unpackCompressed()
	l.report(l.window.end())
}

// Read searches what it passes on.
func (l *layer) Read(buffer []byte) (int, error) {
	if l.files.err != nil {
		return 0, l.files.err
	}
	n, err := l.source.Read(buffer)
	l.files.allowance -= int64(n)
	if l.files.allowance < 0 {
		l.files.fail(ErrTooLarge)
	}
	l.report(l.window.add(buffer[:n]))
	return n, err
}

// scanEntry searches a file that lies in this one. Without a name it goes by this one's.
func (l *layer) scanEntry(content io.Reader, name string) {
	l.files.scan(content, cmp.Or(name, l.name), l.depth+1, l.window.inProgram)
}

func (l *layer) report(what string) {
	if what != "" {
		l.files.fail(&Found{what, plaintext.Cut(l.files.scanner.Mask(l.name), 200)})
	}
}

// programMagic starts ELF, PE, Mach-O, Java and WebAssembly programs, and static libraries.
var programMagic = []string{"\x7fELF", "MZ", "\xcf\xfa\xed\xfe", "\xca\xfe\xba\xbe", "\x00asm", "!<arch>\n"}

func isProgram(start []byte) bool {
	return slices.ContainsFunc(programMagic, func(magic string) bool {
		return bytes.HasPrefix(start, []byte(magic)) && (len(magic) > 2 || bytes.Contains(start, []byte("\x00\x00")))
	})
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(buffer []byte) (int, error) { return f(buffer) }

const windowBytes = 256 << 10

// window searches a stream piece by piece. It judges a secret only with the scanner's reach
// of text on either side, so that where the stream was cut makes no difference.
type window struct {
	*Scanner
	held []byte
	// judged is how much of held was already searched.
	judged int
	// inProgram is set for compiled code.
	inProgram bool
}

func (w *window) reset(inProgram bool) { w.held, w.judged, w.inProgram = w.held[:0], 0, inProgram }

// add gives the kind of secret that data completes, or "".
func (w *window) add(data []byte) (what string) {
	w.held = append(w.held, data...)
	if len(w.held) < windowBytes+2*w.reach {
		return ""
	}
	what = w.search(len(w.held) - w.reach)
	w.held, w.judged = w.held[:copy(w.held, w.held[len(w.held)-2*w.reach:])], w.reach
	return what
}

// end searches the rest.
func (w *window) end() (what string) { return w.search(len(w.held)) }

func (w *window) search(until int) (what string) {
	// No part of the text outlives the search, and a copy of every window would keep the collector busy.
	text := unsafe.String(unsafe.SliceData(w.held), len(w.held))
	for found := range w.index.search(text) {
		if w.judged <= found.start && found.start < until && !found.placeholder && (!w.inProgram || w.countsInProgram(found)) {
			return found.what
		}
	}
	return ""
}

// countsInProgram allows for compiled code, where libraries such as GnuTLS bring test keys along,
// and Go puts its strings end to end, so that a token's prefix runs on into whatever comes next.
func (w *window) countsInProgram(found span) bool {
	endsString := found.end == len(w.held) || strings.IndexByte("\x00\n\"@", w.held[found.end]) >= 0
	return found.own || found.what != privateKey && endsString
}
