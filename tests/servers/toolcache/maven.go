package toolcache

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// InstallJava is the remedy for a missing java or mvn.
const InstallJava = "install Java 17 or newer and Maven (apt install default-jre-headless maven, or brew install maven)"

// Maven returns the cache's folder that holds the jars of the artifacts (group:artifact:version) and of what they need
// at run time, without those of the groups named.
func Maven(ctx context.Context, name string, artifacts, without []string) (string, error) {
	digest := sha256.Sum256(fmt.Appendf(nil, "{%s %v %v}", name, artifacts, without)) // A changed list gets a new folder.
	dir, err := Ensure(fmt.Sprintf("%s-%x", name, digest[:4]), func(dir string) error {
		if _, err := exec.LookPath("mvn"); err != nil {
			return fmt.Errorf("%w; %s", err, InstallJava)
		}
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, "pom.xml"), []byte(pom(name, artifacts)), 0o644); err != nil {
			return err
		}
		// A repository of its own, because Maven does not lock one that is shared.
		repository := filepath.Join(dir, "repository")
		_, err := Run(ctx, dir, "mvn", "--batch-mode", "--quiet", "-Dmaven.repo.local="+repository,
			"dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=lib",
			"-DexcludeGroupIds="+strings.Join(without, ","))
		if err != nil {
			return err
		}
		return os.RemoveAll(repository)
	})
	if err != nil {
		return "", fmt.Errorf("fetch %s: %w", name, err)
	}
	return filepath.Join(dir, "lib"), nil
}

func pom(name string, artifacts []string) string {
	var dependencies strings.Builder
	for _, artifact := range artifacts {
		parts := strings.Split(artifact, ":")
		fmt.Fprintf(&dependencies, "<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>\n",
			parts[0], parts[1], parts[2])
	}
	return fmt.Sprintf(`<project><modelVersion>4.0.0</modelVersion>
<groupId>tailrace</groupId><artifactId>%s</artifactId><version>0</version>
<dependencies>
%s</dependencies></project>
`, name, &dependencies)
}
