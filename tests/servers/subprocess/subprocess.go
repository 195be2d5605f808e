// Package subprocess runs helper processes in temporary folders so that neither outlives this program, however it ends.
//
// Deferred calls do not run after SIGKILL or a test's timeout, but the kernel always closes pipes. So each process and
// each folder has a small shell that waits for a pipe to close and then cleans up. An orderly end closes the same pipes.
package subprocess

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

// Dir is a temporary folder and the processes started in it.
type Dir struct {
	Path string

	sweeper   *watcher
	mu        sync.Mutex
	processes []*Process
}

// NewDir creates a folder whose name starts with prefix in the system's temporary folder.
func NewDir(prefix string) (*Dir, error) { return NewDirIn("", prefix) }

// MemoryFolder returns /dev/shm, where a database's many small files cost half as much CPU as on a disk. It returns "",
// which stands for the system's temporary folder, if $TMPDIR is set or /dev/shm is small, as it is in a container.
func MemoryFolder() string {
	const folder, neededBytes = "/dev/shm", 6 << 30
	var fs syscall.Statfs_t
	if os.Getenv("TMPDIR") != "" || syscall.Statfs(folder, &fs) != nil || fs.Bavail*uint64(fs.Bsize) < neededBytes {
		return ""
	}
	return folder
}

// NewDirIn is [NewDir] in another parent folder.
func NewDirIn(parent, prefix string) (*Dir, error) {
	path, err := os.MkdirTemp(parent, prefix+"-")
	if err != nil {
		return nil, err
	}
	sweeper, err := watch(`rm -rf "$0"`, path)
	if err != nil {
		return nil, errors.Join(err, os.Remove(path))
	}
	return &Dir{Path: path, sweeper: sweeper}, nil
}

// Start starts cmd with the folder as its working directory. When the folder is removed or this program dies, cmd's
// process group gets the signal named by stopSignal, such as "KILL", which must end it.
func (d *Dir) Start(cmd *exec.Cmd, stopSignal string) (*Process, error) {
	guard, err := watch(`kill -s "$0" 0`, stopSignal)
	if err != nil {
		return nil, err
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	// In the guard's group, the process is covered from its first instant, and no recycled pid can be hit.
	cmd.SysProcAttr.Setpgid, cmd.SysProcAttr.Pgid = true, guard.shell.Process.Pid
	// The process and its children hold the sweeper's pipe too, so the folder goes only after the last of them.
	cmd.ExtraFiles = append(cmd.ExtraFiles, d.sweeper.pipe)
	cmd.Dir = d.Path
	if err := cmd.Start(); err != nil {
		_ = guard.fire() // It signals itself too, so its status says nothing.
		return nil, err
	}

	p := &Process{cmd: cmd, guard: guard, done: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		_ = guard.fire()
		close(p.done)
	}()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.processes = append(d.processes, p)
	return p, nil
}

// Remove stops the folder's processes and deletes it. Calling it again is harmless.
func (d *Dir) Remove() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, p := range d.processes {
		p.Stop()
	}
	if err := d.sweeper.fire(); err != nil {
		return fmt.Errorf("remove %s: %w", d.Path, err)
	}
	return nil
}

// Process is a process started by [Dir.Start].
type Process struct {
	cmd   *exec.Cmd
	guard *watcher
	done  chan struct{}
	err   error
}

// Pid returns the process's id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Signal signals the process alone, not its group.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Done is closed once the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the process to end and returns what [exec.Cmd.Wait] did.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Stop sends the stop signal, unless the process has ended, and waits for its end.
func (p *Process) Stop() {
	_ = p.guard.fire()
	<-p.done
}

// A watcher is a shell that runs a command once every copy of its pipe is closed.
type watcher struct {
	shell *exec.Cmd
	pipe  *os.File
	fire  func() error // closes our copy and waits for the shell
}

func watch(command, argument string) (*watcher, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	shell := exec.Command("/bin/sh", "-c", `trap '' HUP INT QUIT TERM; read -r _; `+command, argument)
	shell.Stdin = r
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Out of reach of a signal to this program's group.
	if err := shell.Start(); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	fire := sync.OnceValue(func() error { return errors.Join(w.Close(), shell.Wait()) })
	return &watcher{shell: shell, pipe: w, fire: fire}, nil
}
