// Runs `clickhouse local` from libchdb: launcher LIBRARY ARGUMENTS...
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
	void *library = dlopen(argv[1], RTLD_NOW);
	void *(*run)(int, char **) = library ? dlsym(library, "chdb_query_cmdline") : NULL;
	const char *(*error_of)(void *) = run ? dlsym(library, "chdb_result_error") : NULL;
	if (!error_of) {
		fprintf(stderr, "%s\n", dlerror());
		return 1;
	}
	argv[1] = "clickhouse";
	const char *error = error_of(run(argc - 1, argv + 1));
	if (error) {
		fprintf(stderr, "%s\n", error);
	}
	return error != NULL;
}
