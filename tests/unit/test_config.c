#include "tests/unit/loading.h"

#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

START_TEST(defaults_are_as_documented)
{
    struct spec *root = loaded("[child c]\ncommand = x\n");
    const struct spec *child = named(root, "c");
    const struct settings *settings = child->settings;

    ck_assert(root->strategy == ONE_FOR_ONE && root->order == ORDER_SEQUENTIAL);
    ck_assert(root->max_restarts == UNLIMITED_RESTARTS && root->window == 60 * SEC);
    ck_assert(child->restart == RESTART_PERMANENT && child->autostart && !child->essential);
    ck_assert(!child->ready && !child->health && !child->quota && !child->listen);
    ck_assert(spec_succeeds(child, 0) && !spec_succeeds(child, 1));
    ck_assert(settings->backoff == BACKOFF_EXP && settings->backoff_base == 100 * MSEC);
    ck_assert(settings->backoff_cap == 10 * SEC && settings->shutdown == 90 * SEC);
    ck_assert(settings->kill && settings->stop_signal == SIGTERM && !settings->identity);
    ck_assert(settings->ready_timeout == NEVER && settings->health_interval == 10 * SEC);
    ck_assert(settings->health_timeout == 3 * SEC && settings->health_failures == 3);
    ck_assert(settings->out.kind == DESTINATION_CONSOLE &&
              settings->err.kind == DESTINATION_STDOUT);
    ck_assert(settings->log_size == 50 << 20 && settings->log_keep == 5);
    ck_assert(settings->log_mode == 0640 && settings->umask == UNSET);
}
END_TEST

START_TEST(values_reach_their_fields)
{
    const struct spec *child =
        child_with("nice = -5\numask = 027\nshutdown = never\nlog-size = unlimited\n"
                   "success-codes = 2, 5-7 255\nrlimit = nofile 1024:4096\nrlimit = core max\n"
                   "memory-max = 1G\nstderr = logs//./e.log\nready = fd 4\nlisten = udp :53");
    const struct settings *settings = child->settings;

    ck_assert(settings->nice == -5 && settings->umask == 027 && settings->shutdown == NEVER);
    ck_assert(settings->log_size == UNLIMITED && child->ready->fd == 4);
    for (int code = -1; code <= 256; code++)
        ck_assert(spec_succeeds(child, code) ==
                  (code == 2 || (code >= 5 && code <= 7) || code == 255));
    ck_assert(settings->rlimits[0]->resource == RLIMIT_NOFILE);
    ck_assert(settings->rlimits[0]->value.rlim_cur == 1024);
    ck_assert(settings->rlimits[0]->value.rlim_max == 4096);
    ck_assert(settings->rlimits[1]->value.rlim_cur == RLIM_INFINITY && !settings->rlimits[2]);
    ck_assert(child->quota->memory_max == 1 << 30 && child->quota->pids_max == UNLIMITED);
    ck_assert_str_eq(settings->err.path, in_folder("logs/e.log"));
    ck_assert_str_eq(child->listen[0]->text, "udp 0.0.0.0:53");
}
END_TEST

START_TEST(typed_forms_give_the_clean_spec)
{
    static const char *const pairs[][2] = {
        { "stop-signal = INT", "\t Stop_Signal:sigint \r" },
        { "stop-signal = INT", "stop-signal = '2' ; it's 2" },
        { "stop-signal = INT", "\xc2\xa0stop-signal\xc2\xa0=\xc2\xa0INT\xc2\xa0" },
        { "restart = transient", "restart = \"Transient\"\t# why \\\nautostart = ON" },
        { "shutdown = 90s\nkill = no", "shutdown = 1.5 min\n    kill = False" },
        { "shutdown = 5", "shutdown = ${NOT_SET:-5}" },
        { "command = a b c", "command = a \\\n    b\\\n  # --gone \\\n    c # note" },
        { "command = a b", "command = \"a b\"" },
        { "shell = a; b", "shell = \"a; b\"" },
        { "command = /bin/sh -e", "command = '/bin/sh -e'" },
        { "command = a \"b c\"", "command = a \"b \\\n      c\"" },
        { "directory = /a/b", "directory = /a\\\n/b/" },
        { "directory = \"/it's\"", "directory = /it's ; isn't it" },
        { "ready = exit", "ready = EXIT   ; once" },
        { "ready = tcp 127.0.0.1:1", "ready = \"TCP://127.0.0.1:1\"" },
        { "health = http http://localhost/", "health = http://localhost/ # up?" },
        { "listen = tcp 0.0.0.0:80", "listen = tcp 80" },
        { "listen = tcp 0.0.0.0:80", "listen = *:80" },
        { "listen = tcp [::]:80", "listen = [0::0]:80" },
        { "listen = unix /a", "listen = unix:/a" },
        { "rlimit = nofile 4096", "rlimit = RLIMIT_NOFILE=4096" },
        { "stdout = null", "stdout = /dev/null" },
        { "", "ready = none\nstop-command = none\nsuccess-codes = 0\npids-max = unlimited" },
    };

    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        ck_assert_msg(spec_compare(child_with(pairs[i][0]), child_with(pairs[i][1]), nullptr) ==
                          SPEC_SAME,
                      "%s", pairs[i][1]);
}
END_TEST

START_TEST(comment_marks_in_quotes_and_shell_lines_are_text)
{
    ck_assert_str_eq(child_with("shell = a ; b # c")->command->text, "a ; b # c");
    ck_assert_str_eq(child_with("shell = for a \\\n ; do b")->command->text, "for a ; do b");
    ck_assert_str_eq(child_with("command = a 'b ; c' \" #\" # d")->command->text,
                     "a 'b ; c' \" #\"");
    ck_assert_str_eq(child_with("command = a $'\\' #' b\\  # d")->command->text, "a $'\\' #' b\\ ");
    ck_assert_str_eq(child_with("command = a b\\\\\nkill = no")->command->text, "a b\\\\");
    ck_assert_str_eq(child_with("env = A={\"a\":\"b ; c\"} ; d")->settings->env[0],
                     "A={\"a\":\"b ; c\"}");
    ck_assert_str_eq(child_with("command = \"/no such/program\"")->command->text,
                     "\"/no such/program\"");
}
END_TEST

static void fill(char *text, size_t size, int seed)
{
    for (size_t i = 0; i < size; i++)
        text[i] = (char)('a' + (i + (size_t)seed) % 26);
    text[size] = '\0';
}

/* Left alone, inih cuts names at 49 bytes and reads the tail of a long line as a new one. */
START_TEST(long_names_values_and_comments_arrive_whole)
{
    enum { CHILDREN = 1000, PREFIX = MAX_NAME - 4 };
    static char value[MAX_VALUE + 1];
    AUTO_BUF struct buf text = {};
    char name[MAX_NAME + 1];

    fill(name, PREFIX, 0);
    for (int i = 0; i < CHILDREN; i++) {
        fill(value, i % 100 ? (size_t)i : MAX_VALUE, i);
        buf_printf(&text, "[child %s%04d]\n;%*suser=root\nshell = %s\n", name, i, i % 300, "",
                   value);
    }

    const struct spec *root = loaded(buf_str(&text));
    ck_assert_int_eq(root->member_count, CHILDREN);
    for (int i = 0; i < CHILDREN; i++) {
        const struct spec *child = root->members[i];

        fill(value, i % 100 ? (size_t)i : MAX_VALUE, i);
        snprintf(name + PREFIX, 5, "%04u", (unsigned)i % CHILDREN);
        ck_assert(strcmp(child->name, name) == 0 && strcmp(child->command->text, value) == 0);
        ck_assert_ptr_null(child->settings->identity);
    }
    buf_puts(&text, "oops\n");
    ck_assert_holds(refused(buf_str(&text)), "t.ini:3001: ");
}
END_TEST

START_TEST(members_keep_the_order_of_the_file_even_before_their_group)
{
    struct spec *root = loaded("[child g/b]\nshell = x\n[child z]\nshell = x\n"
                               "[Group: g]\nkill = no\n[ CHILD \"/g/a\" ] ; c\nshell = x\n");
    const struct spec *group = named(root, "g");

    ck_assert_str_eq(root->members[0]->name, "z");
    ck_assert_ptr_eq(root->members[1], group);
    ck_assert_str_eq(group->members[0]->name, "g/b");
    ck_assert_str_eq(group->members[1]->name, "g/a");
    ck_assert(!group->members[0]->settings->kill);
}
END_TEST

START_TEST(lists_are_inherited_outermost_first_and_single_keys_overridden)
{
    struct spec *root = loaded("[supervisor]\nenv = A=1\nnice = 1\nshutdown = 1\n"
                               "[group g]\nenv = B=2\nnice = 2\n"
                               "[child g/c]\nshell = x\nenv = C=3\nenv = A=4\n"
                               "[child g/d]\nshell = x\n");
    const struct settings *settings = named(root, "g/c")->settings;
    const char *expected[] = { "A=1", "B=2", "C=3", "A=4", nullptr };

    for (size_t i = 0; i < COUNT_OF(expected); i++)
        ck_assert_pstr_eq(settings->env[i], expected[i]);
    ck_assert(settings->nice == 2 && settings->shutdown == SEC);
    ck_assert_ptr_eq(named(root, "g/d")->settings, named(root, "g")->settings);
}
END_TEST

START_TEST(only_neighbours_that_set_the_same_share_settings)
{
    struct spec *root = loaded("[child a]\nshell = x\nenv = A=1\n[child b]\nshell = x\nenv = A=1\n"
                               "[child c]\nshell = x\nenv = A=2\n");

    ck_assert_ptr_eq(named(root, "a")->settings, named(root, "b")->settings);
    ck_assert_str_eq(named(root, "c")->settings->env[0], "A=2");
}
END_TEST

START_TEST(user_and_group_are_handed_down_each_on_its_own)
{
    struct spec *root = loaded("[group g]\nuser = 54321\n[child g/a]\nshell = x\ngroup = 7\n"
                               "[child g/b]\nshell = x\nuser = root\n"
                               "[child c]\nshell = x\ngroup = 9\n"
                               "[child d]\nshell = x\nuser = 0\ngroup = 54321\n");
    const struct identity *a = named(root, "g/a")->settings->identity;
    const struct identity *b = named(root, "g/b")->settings->identity;
    const struct identity *c = named(root, "c")->settings->identity;
    const struct identity *d = named(root, "d")->settings->identity;

    ck_assert(a->uid == 54321 && a->gid == 7 && !a->name && a->group_count == 1);
    ck_assert(b->uid == 0 && b->gid == 0 && b->groups[0] == 0 && strcmp(b->name, "root") == 0);
    ck_assert(c->uid == (uid_t)-1 && c->gid == 9);
    ck_assert(d->gid == 54321 && d->groups[0] == 54321 && strcmp(d->name, "root") == 0);
    ck_assert_holds(refused("[supervisor]\nuser = 54321\n[child c]\nshell = x\n"), "set `group`");
}
END_TEST

START_TEST(essential_rises_until_a_group_sets_its_own_policy)
{
    struct spec *root = loaded("[group a]\n[group a/b]\nrestart = permanent\n[group a/b/c]\n"
                               "[group a/b/c/d]\n[child a/b/c/d/e]\nshell = x\nessential = yes\n");

    ck_assert(named(root, "a/b/c/d/e")->restart == RESTART_TEMPORARY);
    ck_assert(named(root, "a/b/c/d")->essential && named(root, "a/b/c")->essential);
    ck_assert(named(root, "a/b/c")->restart == RESTART_TEMPORARY);
    ck_assert(!named(root, "a/b")->essential && !named(root, "a")->essential);
    ck_assert(child_with("ready = exit")->restart == RESTART_TRANSIENT);
    ck_assert(child_with("ready = exit\nrestart = permanent")->restart == RESTART_PERMANENT);
}
END_TEST

START_TEST(instances_split_keys_between_the_group_and_each_instance)
{
    const struct spec *group = child_with("max-restarts = 2\nautostart = no\nrestart = transient\n"
                                          "pids-max = 9\nnice = 3\ninstances = 4");
    const struct spec *instance = group->instance;

    ck_assert(group->kind == KIND_GROUP && group->order == ORDER_PARALLEL);
    ck_assert(group->instances == 4 && group->member_count == 0 && group->max_restarts == 2);
    ck_assert(!group->autostart && group->restart == RESTART_PERMANENT && !group->quota);
    ck_assert(instance->autostart && instance->restart == RESTART_TRANSIENT);
    ck_assert(instance->quota->pids_max == 9 && instance->settings->nice == 3);

    group = child_with("instances = 2\nessential = yes");
    ck_assert(group->essential && group->restart == RESTART_TEMPORARY &&
              group->instance->essential);
}
END_TEST

START_TEST(includes_are_read_in_name_order_with_paths_of_their_own)
{
    ck_assert(mkdir("d[1]", 0700) == 0 && mkdir("d[1]/more", 0700) == 0);
    ck_assert(mkdir("d[1]/more/folder.ini", 0700) == 0);
    write_file("d[1]/more/b.ini", "[child b]\nshell = x\ndirectory = here\n");
    write_file("d[1]/more/a.ini", "[child a]\nshell = x\n");
    write_file("d[1]/main.ini", "[supervisor]\ninclude = more/*.ini\ninclude = more/a.ini\n"
                                "include = none/*\nsocket = s\ncgroup = off\n[child z]\nshell = x");

    AUTO_BUF struct buf report = {};
    struct config config;
    ck_assert_int_eq(
        config_load(&(struct config_source){ .file = "d[1]/main.ini" }, &config, &report), 0);
    ck_assert_int_eq(config.root->member_count, 3);
    ck_assert_str_eq(config.root->members[0]->name, "z");
    ck_assert_str_eq(config.root->members[1]->name, "a");
    ck_assert_str_eq(config.root->members[2]->settings->directory, in_folder("d[1]/more/here"));
    ck_assert_str_eq(config.socket, in_folder("d[1]/s"));
    ck_assert(config.cgroup == CGROUP_NO && config.event_history == 4096);
    config_free(&config);
}
END_TEST

START_TEST(the_command_is_the_last_member_and_stays_in_the_working_directory)
{
    const char *const argv[] = { "a", "$b", nullptr };
    struct config_source source = { .file = "t.ini", .command = argv };
    AUTO_BUF struct buf report = {};
    struct config config;

    write_file("t.ini", "[supervisor]\ndirectory = /\nenv = A=1\nstdout = null\n[group g]\n");
    ck_assert_int_eq(config_load(&source, &config, &report), 0);
    const struct spec *command = config.root->members[1];
    ck_assert(command->foreground && command->essential && command->restart == RESTART_TEMPORARY);
    ck_assert(command->settings->out.kind == DESTINATION_INHERIT && !command->settings->directory);
    ck_assert_str_eq(command->settings->env[0], "A=1");
    ck_assert_str_eq(command->command->argv[1], "$b");
    config_free(&config);

    write_file("t.ini", "\n[group main]\n");
    ck_assert_int_lt(config_load(&source, &config, &report), 0);
    ck_assert_holds(buf_str(&report), "t.ini:2: `main` is the name of the command");
}
END_TEST

START_TEST(an_unreachable_budget_is_reported_with_a_window_that_works)
{
    /* Eleven restarts take 52.7 s of backoff and twelve take 62.7 s. */
    child_with("instances = 1\nmax-restarts = 11");
    ck_assert_str_eq(last_report(), "");
    child_with("instances = 1\nmax-restarts = 12");
    ck_assert_holds(last_report(), "t.ini:4: warning: ");
    ck_assert_holds(last_report(), "`window = 3m`");
    child_with("instances = 1\nmax-restarts = 12\nwindow = 3m");
    ck_assert_str_eq(last_report(), "");
    child_with("instances = 1\nmax-restarts = 2000000000\nbackoff = none");
    ck_assert_str_eq(last_report(), "");
    child_with("instances = 1\nmax-restarts = 2000000000\nbackoff-cap = 36500d");
    ck_assert_holds(last_report(), "lower it");
}
END_TEST

START_TEST(a_probe_must_reach_the_child_itself)
{
    static const char *const useless[] = {
        "listen = tcp :80\nready = tcp 127.0.0.1:80",
        "listen = tcp [::]:80\nhealth = tcp localhost:80",
        "listen = unix s\nready = unix ./s",
        "listen = tcp :80\nenv = P=80\nready = tcp :$P",
        "ready = tcp :80\n[child d]\nshell = x\nlisten = tcp :80",
        "instances = 2\nready = tcp :80",
        "instances = 2\nlisten = tcp :80\nready = http :80/$SUPERVISED_INSTANCE",
    };

    for (size_t i = 0; i < COUNT_OF(useless); i++) {
        AUTO_BUF struct buf text = {};

        buf_printf(&text, "[child c]\nshell = x\n%s", useless[i]);
        ck_assert_holds(refused(buf_str(&text)), "notify");
    }
    child_with("listen = tcp :80\nready = http localhost:80/");
    child_with("listen = udp :80\nready = tcp :80");
    child_with("instances = 2\nenv = P=80$SUPERVISED_INSTANCE\nready = tcp :$P");
}
END_TEST

START_TEST(a_change_restarts_only_if_the_process_would_differ)
{
    static const struct {
        const char *before, *after, *key;
        enum spec_change change;
    } changes[] = {
        { "", "command = y", "command", SPEC_RESTART },
        { "", "shell = x", "shell", SPEC_RESTART },
        { "env = A=1", "kill = no\nenv = A=1\nenv = B=1", "env", SPEC_RESTART },
        { "env-file = a", "env-file = b", "env-file", SPEC_RESTART },
        { "", "user = 0", "user", SPEC_RESTART },
        { "user = 0", "user = 0\ngroup = 5", "group", SPEC_RESTART },
        { "rlimit = core 1", "rlimit = core 2", "rlimit", SPEC_RESTART },
        { "", "ready = notify", "ready", SPEC_RESTART },
        { "listen = 1", "listen = 2", "listen", SPEC_RESTART },
        { "", "cpu-max = 1", "cpu-max", SPEC_RESTART },
        { "stdout = null", "", "stdout", SPEC_RESTART },
        { "", "stdout = null", "stdout", SPEC_UPDATED },
        { "ready = notify", "ready = command a", "ready", SPEC_NEW_GATE },
        { "", "stderr = console", "stderr", SPEC_RESTART },
        { "", "stdout = a.log", "stdout", SPEC_UPDATED },
        { "stderr = a.log", "stderr = b.log", "stderr", SPEC_UPDATED },
        { "health = command a", "health = command b", "health", SPEC_UPDATED },
        { "", "stop-command = y", "stop-command", SPEC_UPDATED },
        { "", "success-codes = 1", "success-codes", SPEC_UPDATED },
        { "", "restart = temporary", "restart", SPEC_UPDATED },
        { "", "health-timeout = 1", "health-timeout", SPEC_UPDATED },
        { "instances = 1", "instances = 2\nnice = 1", nullptr, SPEC_SAME },
    };
    const char *key = nullptr;

    for (size_t i = 0; i < COUNT_OF(changes); i++, key = nullptr) {
        ck_assert_msg(spec_compare(child_with(changes[i].before), child_with(changes[i].after),
                                   &key) == changes[i].change,
                      "%s", changes[i].after);
        ck_assert_pstr_eq(key, changes[i].key);
    }
    ck_assert(spec_compare(loaded(""), loaded("[supervisor]\npids-max = 5"), &key) == SPEC_UPDATED);
}
END_TEST

void add_tests(TCase *tests)
{
    loading_fixture(tests);
    tcase_add_test(tests, defaults_are_as_documented);
    tcase_add_test(tests, values_reach_their_fields);
    tcase_add_test(tests, typed_forms_give_the_clean_spec);
    tcase_add_test(tests, comment_marks_in_quotes_and_shell_lines_are_text);
    tcase_add_test(tests, long_names_values_and_comments_arrive_whole);
    tcase_add_test(tests, members_keep_the_order_of_the_file_even_before_their_group);
    tcase_add_test(tests, lists_are_inherited_outermost_first_and_single_keys_overridden);
    tcase_add_test(tests, only_neighbours_that_set_the_same_share_settings);
    tcase_add_test(tests, user_and_group_are_handed_down_each_on_its_own);
    tcase_add_test(tests, essential_rises_until_a_group_sets_its_own_policy);
    tcase_add_test(tests, instances_split_keys_between_the_group_and_each_instance);
    tcase_add_test(tests, includes_are_read_in_name_order_with_paths_of_their_own);
    tcase_add_test(tests, the_command_is_the_last_member_and_stays_in_the_working_directory);
    tcase_add_test(tests, an_unreachable_budget_is_reported_with_a_window_that_works);
    tcase_add_test(tests, a_probe_must_reach_the_child_itself);
    tcase_add_test(tests, a_change_restarts_only_if_the_process_would_differ);
}
