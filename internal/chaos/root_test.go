//go:build root && linux

package chaos

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// inNamespaces reports whether the test runs in namespaces of its own. If not, it has run it again in some.
func inNamespaces(t *testing.T) bool {
	t.Helper()
	if os.Getpid() == 1 {
		must(t, syscall.Mount("tmpfs", "/run", "tmpfs", 0, ""))
		return true
	}
	cmd := exec.CommandContext(t.Context(), "unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc", os.Args[0], "-test.run=^"+t.Name()+"$")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return false
}

func TestAPowerCutTakesWhatWasNotSynced(t *testing.T) {
	if !inNamespaces(t) {
		return
	}
	d := newDisk("disk", 16)
	must(t, d.Format(t.Context()))
	file, err := os.Create(filepath.Join(d.Dir, "file"))
	must(t, err)
	_, first := file.WriteString("synced")
	must(t, errors.Join(first, file.Sync()))
	_, second := file.WriteString(", and not")
	must(t, errors.Join(second, file.Close(), d.fail(), d.remount(t.Context())))
	if kept, err := os.ReadFile(file.Name()); string(kept) != "synced" {
		t.Fatalf("kept %q, %v", kept, err)
	}
}

// listen binds a UDP port of a host.
func (n *network) listen(t *testing.T, name string) net.PacketConn {
	t.Helper()
	var conn net.PacketConn
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // The thread ends with the goroutine.
		namespace, err := os.Open("/run/netns/" + name)
		if err == nil {
			err = errors.Join(unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET), namespace.Close())
		}
		if err == nil {
			conn, err = new(net.ListenConfig).ListenPacket(context.Background(), "udp", n.hosts[name].Address+":9")
		}
		done <- err
	}()
	must(t, <-done)
	must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	return conn
}

func TestACutHasOneDirectionAndADelayDelays(t *testing.T) {
	if !inNamespaces(t) {
		return
	}
	ctx := t.Context()
	n, err := newNetwork(ctx)
	must(t, err)
	must(t, errors.Join(n.add(ctx, "one"), n.add(ctx, "two")))
	a, b := n.listen(t, "one"), n.listen(t, "two")
	send := func(from, to net.PacketConn, text string) {
		_, err := from.WriteTo([]byte(text), to.LocalAddr())
		must(t, err)
	}
	pass := func(from, to net.PacketConn, text string) {
		t.Helper()
		send(from, to, text)
		buffer := make([]byte, 64)
		if size, _, err := to.ReadFrom(buffer); string(buffer[:size]) != text {
			t.Fatalf("got %q, %v, want %q", buffer[:size], err, text)
		}
	}
	pass(a, b, "before")
	must(t, n.cut(ctx, []link{{"one", "two"}}))
	send(a, b, "dropped")
	pass(b, a, "the other way")
	must(t, n.mend(ctx))
	pass(a, b, "after")

	const by = 200 * time.Millisecond
	must(t, n.delay(ctx, "one", by))
	began := time.Now()
	if pass(a, b, "late"); time.Since(began) < by {
		t.Fatalf("it came after %v", time.Since(began))
	}
	must(t, n.undelay(ctx, "one"))
}
