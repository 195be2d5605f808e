package config

import (
	"io/fs"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
)

const (
	minMemory   Size = 64 << 20
	usualMemory Size = 256 << 20
)

// defaultMemory leaves a fifth of the cgroup's limit to the kernel, where the minimum allows.
func defaultMemory(limit Size) Size {
	return min(usualMemory, limit, max(minMemory, limit/5*4))
}

// cgroupLimit returns the tightest memory limit of this process's cgroup and its ancestors, under cgroup v1 or v2.
// Where there is none, or no cgroups at all, it returns the largest Size.
func cgroupLimit(system fs.FS) Size {
	limit := Size(math.MaxInt64)
	memberships, _ := fs.ReadFile(system, "proc/self/cgroup")
	for line := range strings.Lines(string(memberships)) {
		_, line, _ = strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(line, ":")
		mount, file := "sys/fs/cgroup", "memory.max"
		if slices.Contains(strings.Split(controllers, ","), "memory") {
			mount, file = "sys/fs/cgroup/memory", "memory.limit_in_bytes"
		} else if controllers != "" {
			continue
		}
		for group = path.Join("/", group); ; group = path.Dir(group) {
			text, _ := fs.ReadFile(system, path.Join(mount, group, file))
			if bytes, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
				limit = min(limit, Size(bytes))
			}
			if group == "/" {
				break
			}
		}
	}
	return limit
}
