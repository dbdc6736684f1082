#include "config/launch.h"
#include "tests/unit/loading.h"

#include <sys/stat.h>

static const char *const own[] = { "SUPERVISED_NAME=c", nullptr };

static void join(struct buf *out, char *const *vector)
{
    buf_clear(out);
    for (; *vector; vector++)
        buf_printf(out, "%s|", *vector);
}

/* The environment with `|` after each entry, or the cause of the failure. */
static const char *environment_of(const struct spec *child, struct buf *out)
{
    AUTO_FREE string_vector envp = nullptr;

    buf_clear(out);
    if (launch_environment(child, own, &envp, out) == 0)
        join(out, envp);
    return buf_str(out);
}

START_TEST(the_environment_is_layered_and_our_own_entries_win)
{
    AUTO_BUF struct buf out = {};

    clearenv();
    setenv("KEPT", "d", 1);
    setenv("A", "d", 1);
    setenv("LISTEN_PORT", "80", 1);
    setenv("LISTEN_FDS", "1", 1);
    setenv("NOTIFY_SOCKET", "x", 1);
    setenv("WATCHDOG_USEC", "1", 1);
    setenv("SUPERVISED_NAME", "outer", 1);
    setenv("SUPERVISED_INSTANCE", "3", 1);
    write_file("c.env", "A=${A}f\nB=${LISTEN_FDS:-none}\n");
    ck_assert_str_eq(environment_of(child_with("env = A=${A}e\nenv = SUPERVISED_NAME=fake\n"
                                               "env-file = $SUPERVISED_NAME.env"),
                                    &out),
                     "KEPT=d|LISTEN_PORT=80|B=none|A=dfe|SUPERVISED_NAME=c|");
}
END_TEST

START_TEST(another_user_gets_nothing_of_the_daemons_account)
{
    AUTO_BUF struct buf out = {};

    clearenv();
    setenv("HOME", "/daemon", 1);
    setenv("USER", "daemon", 1);
    setenv("LOGNAME", "daemon", 1);
    ck_assert_str_eq(environment_of(child_with("user = 54321\ngroup = 1"), &out),
                     "HOME=/|SUPERVISED_NAME=c|");
    ck_assert_holds(environment_of(child_with("user = 0"), &out), "|USER=root|LOGNAME=root|");
    ck_assert_holds(environment_of(child_with("group = 1"), &out), "HOME=/daemon|USER=daemon|");
}
END_TEST

START_TEST(an_env_file_is_read_at_each_start_and_never_waited_for)
{
    const struct spec *child = child_with("env-file = e");
    AUTO_BUF struct buf out = {};

    ck_assert_holds(environment_of(child, &out), "/e: No such file");
    write_file("e", "A=1\n");
    ck_assert_holds(environment_of(child, &out), "A=1|");
    write_file("e", "A=1\noops\n");
    ck_assert_holds(environment_of(child, &out), "/e:2: expected NAME=value");
    ck_assert_int_eq(mkfifo("fifo", 0600), 0);
    ck_assert_holds(environment_of(child_with("env-file = fifo"), &out), "not a regular file");
}
END_TEST

START_TEST(runaway_expansion_is_refused)
{
    AUTO_BUF struct buf keys = {};
    AUTO_BUF struct buf out = {};

    buf_puts(&keys, "env = A=x\n");
    for (int i = 0; i < 16; i++)
        buf_puts(&keys, "env = A=$A$A\n");
    ck_assert_holds(environment_of(child_with(buf_str(&keys)), &out), "A=xxxxxxxx");
    for (int i = 0; i < 100; i++)
        buf_printf(&keys, "env = B%d=$A\n", i);
    ck_assert_holds(environment_of(child_with(buf_str(&keys)), &out), "limit of 4 MiB");
    write_file("e", "A=xxxx\nA=$A$A$A$A$A$A$A$A$A$A$A$A\nA=$A$A$A$A$A$A$A$A$A$A$A$A\n"
                    "A=$A$A$A$A$A$A$A$A$A$A$A$A\nA=$A$A$A$A$A$A$A$A$A$A$A$A\n");
    ck_assert_holds(environment_of(child_with("env-file = e"), &out), "limit of 64 KiB");
}
END_TEST

static void expect_launch(const char *keys, const char *argv, const char *paths)
{
    char *const envp[] = { "PATH=/a::b", "P=./p", nullptr };
    const struct spec *child = child_with(keys);
    AUTO_BUF struct buf out = {};
    struct launch launch;

    ck_assert_int_eq(launch_command(child, child->command, envp, &launch, &out), 0);
    join(&out, launch.argv);
    ck_assert_str_eq(buf_str(&out), argv);
    join(&out, launch.paths);
    ck_assert_str_eq(buf_str(&out), paths);
    launch_free(&launch);
}

START_TEST(a_program_is_found_by_path_directory_or_the_files_folder)
{
    expect_launch("command = p 1", "p|1|", "/a/p|./p|b/p|");
    expect_launch("command = /p", "/p|", "/p|");
    expect_launch("shell = $P", "/bin/sh|-c|$P|", "/bin/sh|");
    expect_launch("command = ./p\ndirectory = /d", "./p|", "./p|");

    AUTO_FREE char *path = strdup(in_folder("p|"));
    expect_launch("command = ./p", path, path);
    expect_launch("command = $P", path, path);
}
END_TEST

START_TEST(a_url_becomes_an_address_a_host_and_a_safe_path)
{
    static const char *const examples[][4] = {
        { "ready = http http://localhost", "tcp 127.0.0.1:80", "localhost", "/" },
        { "ready = http [::1]:$PORT?a#b", "tcp [::1]:81", "[::1]:81", "/?a" },
        { "ready = http :82/$ODD", "tcp 127.0.0.1:82", "localhost:82", "/a%20b%0D%0A" },
    };
    char *const envp[] = { "PORT=81", "ODD=a b\r\n", nullptr };

    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        AUTO_BUF struct buf why = {};
        AUTO_FREE struct probe_target *target = nullptr;

        ck_assert_int_eq(launch_probe(child_with(examples[i][0])->ready, envp, &target, &why), 0);
        ck_assert_str_eq(target->address.text, examples[i][1]);
        ck_assert_str_eq(target->host, examples[i][2]);
        ck_assert_str_eq(target->path, examples[i][3]);
    }
}
END_TEST

static struct spec *requested(const char *name, const char *json, struct buf *report)
{
    json_t *keys = json_loads(json, 0, nullptr);
    const struct spec *parent = loaded("[supervisor]\nenv = A=1\n");
    struct spec *spec = config_from_request(parent, name, KIND_CHILD, keys, report);

    ck_assert_ptr_nonnull(keys);
    json_decref(keys);
    return spec;
}

START_TEST(a_request_takes_json_types_and_inherits)
{
    AUTO_BUF struct buf out = {};
    struct spec *child =
        requested("/c",
                  "{\"command\": [\"p\", \"$A b\", 5], \"kill\": false, \"shutdown\": 1.5, "
                  "\"success_codes\": [0, 3], \"rlimit\": [\"core 0\", \"nofile 9\"], "
                  "\"env\": {\"B\": \" $A \\\"\\\\n\\n\", \"C\": 2}, \"stdout\": \"o.log\"}",
                  &out);

    ck_assert_msg(child != nullptr, "%s", buf_str(&out));
    ck_assert_str_eq(child->name, "c");
    join(&out, (char *const *)child->command->argv);
    ck_assert_str_eq(buf_str(&out), "p|$A b|5|");
    ck_assert(!child->settings->kill && child->settings->shutdown == 1500 * MSEC);
    ck_assert(spec_succeeds(child, 3) && child->settings->rlimits[1]->value.rlim_max == 9);
    ck_assert_str_eq(child->settings->out.path, in_folder("o.log"));
    ck_assert_holds(environment_of(child, &out), "A=1|B= $A \"\\n\n|C=2|");
    spec_unref(child);
}
END_TEST

START_TEST(a_bad_request_lists_every_error)
{
    AUTO_BUF struct buf report = {};

    ck_assert_ptr_null(requested("c",
                                 "{\"command\": [], \"nise\": 1, \"kill\": null, \"socket\": \"s\","
                                 "\"log-keep\": 1, \"log_keep\": 2, \"env\": {\"A=b\": \"c\"}}",
                                 &report));
    ck_assert_str_eq(buf_str(&report), "unknown key `nise`; did you mean `nice`?\n"
                                       "kill: expected a string, a number or a boolean\n"
                                       "env: a variable's name cannot hold `=`\n"
                                       "command: the program's name is empty\n"
                                       "`socket` belongs in [supervisor]\n"
                                       "`log-keep` is repeated; keep one\n");
    ck_assert_ptr_null(requested("a\nb", "{\"shell\": \"x\"}", &report));
    ck_assert_holds(buf_str(&report), "`a\\x0ab` cannot hold");
}
END_TEST

void add_tests(TCase *tests)
{
    loading_fixture(tests);
    tcase_add_test(tests, the_environment_is_layered_and_our_own_entries_win);
    tcase_add_test(tests, another_user_gets_nothing_of_the_daemons_account);
    tcase_add_test(tests, an_env_file_is_read_at_each_start_and_never_waited_for);
    tcase_add_test(tests, runaway_expansion_is_refused);
    tcase_add_test(tests, a_program_is_found_by_path_directory_or_the_files_folder);
    tcase_add_test(tests, a_url_becomes_an_address_a_host_and_a_safe_path);
    tcase_add_test(tests, a_request_takes_json_types_and_inherits);
    tcase_add_test(tests, a_bad_request_lists_every_error);
}
