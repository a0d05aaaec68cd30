package plugin

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/experimental"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"
	"github.com/tetratelabs/wazero/sys"

	"github.com/penstock-io/penstock/internal/child"
	"github.com/penstock-io/penstock/internal/wire"
)

// CacheFolder is where compiled modules are kept. It is "" for a user without a home.
func CacheFolder() string {
	if folder, err := os.UserCacheDir(); err == nil {
		return filepath.Join(folder, "penstock", "wasm")
	}
	return ""
}

// module is a processor plugin: a WASI command that is given stdio, clocks and random bytes, and nothing else.
type module struct {
	runtime  wazero.Runtime
	compiled func() (wazero.CompiledModule, error)
}

func newModule(path string) *module {
	m := &module{}
	m.compiled = sync.OnceValues(func() (wazero.CompiledModule, error) {
		binary, err := os.ReadFile(path)
		if err != nil {
			return nil, errors.Unwrap(err) // its path is the operator's
		}
		compiled, err := m.compile(binary, CacheFolder())
		if err != nil {
			compiled, err = m.compile(binary, "") // the cache may be read-only, or damaged
		}
		return compiled, err
	})
	return m
}

func (m *module) compile(binary []byte, cacheFolder string) (wazero.CompiledModule, error) {
	ctx := experimental.WithCompilationWorkers(context.Background(), runtime.GOMAXPROCS(0))
	config := wazero.NewRuntimeConfig().WithCloseOnContextDone(true)
	if cacheFolder != "" {
		cache, err := wazero.NewCompilationCacheWithDir(cacheFolder)
		if err != nil {
			return nil, err
		}
		config = config.WithCompilationCache(cache)
	}
	m.runtime = wazero.NewRuntimeWithConfig(ctx, config)
	if _, err := wasi_snapshot_preview1.Instantiate(ctx, m.runtime); err != nil {
		return nil, err
	}
	return m.runtime.CompileModule(ctx, binary)
}

var errOutOfMemory = errors.New("out of memory")

func (m *module) start(memoryMiB int) (running, error) {
	compiled, err := m.compiled()
	if err != nil {
		return running{}, err
	}
	theirIn, stdin := io.Pipe()
	stdout, theirOut := io.Pipe()
	stderr, memory, exited := &child.Tail{}, &boundedMemory{limit: uint64(memoryMiB) << 20}, make(chan struct{})
	ctx, cancel := context.WithCancel(experimental.WithMemoryAllocator(context.Background(), memory))
	// Without a way to sleep it spins, which can be stopped.
	config := wazero.NewModuleConfig().WithName("").WithStdin(theirIn).WithStdout(theirOut).WithStderr(stderr).
		WithEnv(wire.Variable, strconv.Itoa(wire.Version)).WithSysWalltime().WithSysNanotime().WithRandSource(rand.Reader)
	var outcome error
	go func() {
		defer close(exited)
		outcome = m.run(ctx, compiled, config)
		if memory.refused {
			outcome = errOutOfMemory
		}
		_, _ = theirIn.Close(), theirOut.Close()
	}()
	return running{stdin, stdout, stderr, cancel, func() error {
		defer time.AfterFunc(child.Grace, cancel).Stop()
		<-exited
		cancel()
		return outcome
	}}, nil
}

func (m *module) run(ctx context.Context, compiled wazero.CompiledModule, config wazero.ModuleConfig) (err error) {
	// The library panics if a module's first pages are refused.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	instance, err := m.runtime.InstantiateModule(ctx, compiled, config)
	if exit, exited := errors.AsType[*sys.ExitError](err); exited {
		return fmt.Errorf("exit status %d", exit.ExitCode())
	} else if err != nil {
		trap, _, _ := strings.Cut(err.Error(), "\n")
		return errors.New(trap)
	}
	return instance.Close(ctx)
}

// boundedMemory is one instance's.
type boundedMemory struct {
	limit   uint64
	bytes   []byte
	refused bool
}

func (b *boundedMemory) Allocate(_, _ uint64) experimental.LinearMemory { return b }

func (b *boundedMemory) Reallocate(size uint64) []byte {
	if size > b.limit {
		b.refused = true
		return nil
	} else if size > uint64(cap(b.bytes)) {
		b.bytes = append(make([]byte, 0, min(size+size/2, b.limit)), b.bytes...)
	}
	b.bytes = b.bytes[:size]
	return b.bytes
}

func (b *boundedMemory) Free() { b.bytes = nil }
