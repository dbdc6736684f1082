#include "config/dotenv.h"
#include "config/words.h"
#include "tests/unit/loading.h"

static char *const envp[] = { "A=one", "TWO=x  y", "EMPTY=", "SECRET=hunter2", nullptr };

/* What a text gives, with `|` after each word or variable; or `!` and a part of the cause. */
struct example {
    const char *text;
    const char *result;
};

static void expect(const struct example *example, int result, struct buf *out, struct buf *why)
{
    for (size_t i = 0; i < out->len; i++)
        if (!out->data[i])
            out->data[i] = '|';
    if (*example->result == '!')
        ck_assert_msg(result < 0 && strstr(buf_str(why), example->result + 1), "%s: %s",
                      example->text, buf_str(why));
    else
        ck_assert_msg(result >= 0 && strcmp(buf_str(out), example->result) == 0, "%s gave %s %s",
                      example->text, buf_str(out), buf_str(why));
    ck_assert_ptr_null(strstr(buf_str(why), "hunter2"));
    buf_clear(out);
    buf_clear(why);
}

START_TEST(words_split_as_in_a_shell)
{
    static const struct example examples[] = {
        { " a \t b ", "a|b|" },
        { "a 'b c' \"d e\" f\\ g", "a|b c|d e|f g|" },
        { "a '' \"\" b''c", "a|||bc|" },
        { "a %t * ~ {} (x) b#c", "a|%t|*|~|{}|(x)|b#c|" },
        { "a $A ${A}s '$A' \\$A \"\\$A\"", "a|one|ones|$A|$A|$A|" },
        { "a $TWO \"$TWO\" -$TWO-", "a|x|y|x  y|-x|y-|" },
        { "a $EMPTY \"$EMPTY\"", "a||" },
        { "a ${NO:-b c} ${NO:-\"b c\"} ${EMPTY:-d} ${EMPTY-e}", "a|b|c|b c|d|" },
        { "a ${A:-$NO} ${NO:-${A}} ${NO:-}", "a|one|one|" },
        { "a $ $1 $$A 5$", "a|$|$1|$$A|5$|" },
        { "a \"b\\n\\\\\" $'c\\nd\\x41\\''", "a|b\\n\\|c\ndA'|" },
        { "sh -c \"a ; b > $(c) `d`\" \\;", "sh|-c|a ; b > $(c) `d`|;|" },
        { "a ${A:-b\xe2\x80\x9c} ${A:-$A\xe2\x80\x9c}", "a|one|one|" },
        { "a \xe2\x80\x9c", "!curly quote" },
        { "a B=c", "a|B=c|" },
        { "a $NO", "!`NO` is not set" },
        { "a 'b", "!not closed" },
        { "a \"$SECRET", "!not closed" },
        { "a ${A", "!${NAME}" },
        { "a ${A:?x}", "!${NAME}" },
        { "a ${NO:-x", "!not closed" },
        { "a $'\\x00'", "!takes only" },
        { "a | b", "!`shell`" },
        { "a && b", "!`shell`" },
        { "a ; b", "!ambiguous" },
        { "a 2>f", "!`shell`" },
        { "a <f", "!`shell`" },
        { "a `b`", "!`shell`" },
        { "a $(b)", "!`shell`" },
        { "B=hunter2 a", "!`env`" },
    };
    const struct variables variables = variables_of(envp);
    AUTO_BUF struct buf out = {};
    AUTO_BUF struct buf why = {};

    for (size_t i = 0; i < COUNT_OF(examples); i++)
        expect(&examples[i], words_split(examples[i].text, &variables, &out, &why), &out, &why);
}
END_TEST

START_TEST(nesting_is_bounded)
{
    AUTO_BUF struct buf text = {};
    AUTO_BUF struct buf out = {};
    AUTO_BUF struct buf why = {};

    for (int i = 0; i < 10000; i++)
        buf_puts(&text, "\"${A:-");
    ck_assert_int_lt(words_split(buf_str(&text), nullptr, &out, &why), 0);
    ck_assert_holds(buf_str(&why), "nested");
}
END_TEST

static int collect(void *out, const char *entry, size_t name_size, struct buf *)
{
    ck_assert_int_eq(entry[name_size], '=');
    buf_add(out, entry, strlen(entry) + 1);
    return 0;
}

START_TEST(an_env_key_holds_one_variable)
{
    static const struct example examples[] = {
        { "B=x y", "B=x y|" },
        { "B = x", "B=x|" },
        { "B=", "B=|" },
        { "B=\" x $A\\n\"", "B= x one\n|" },
        { "\"B=x $A\"", "B=x one|" },
        { "'B=$A'", "B=$A|" },
        { "B=\"\\x1b\\x00\\d\"", "B=\x1b\\x00\\d|" },
        { "B=$TWO", "B=x  y|" },
        { "B=it's C:\\new \\$A a|b", "B=it's C:\\new $A a|b|" },
        { "B=-Da=1 -Db=\"2 3\"", "B=-Da=1 -Db=\"2 3\"|" },
        { "DN=CN=a,OU=b", "DN=CN=a,OU=b|" },
        { "B=\"x C=y\"", "B=x C=y|" },
        { "log.level=1", "log.level=1|" },
        { "B=hunter2 C=y", "!several variables" },
        { "B=\"x\",C=\"y\"", "!several variables" },
        { "\"B=x\" \"C=y\"", "!NAME=value" },
        { "B=\"hunter2\" y", "!after the closing quote" },
        { "B=$(date)", "!`shell`" },
        { "hunter2", "!NAME=value" },
        { "=x", "!NAME=value" },
    };
    AUTO_BUF struct buf out = {};
    AUTO_BUF struct buf why = {};
    const struct assigner assigner = { variables_of(envp), collect, &out };

    for (size_t i = 0; i < COUNT_OF(examples); i++)
        expect(&examples[i], dotenv_assign(examples[i].text, &assigner, &why), &out, &why);
}
END_TEST

START_TEST(dotenv_files_are_read_as_people_write_them)
{
    static const struct example examples[] = {
        { "\xef\xbb\xbf"
          "B=1\r\n\r\n# c\r\n  export C = 2  \r\nD=",
          "B=1|C=2|D=|" },
        { "B=1 # c\nC=#fff\nD= # c\nE=a#b ; c\n", "B=1|C=#fff|D=|E=a#b ; c|" },
        { "B=\"x # y\" # c\nC='$A \\n'\nD=\"$A\\n\\\"\"\n", "B=x # y|C=$A \\n|D=one\n\"|" },
        { "B=\"x\r\ny\"\r\nC='\n'\n", "B=x\ny|C=\n|" },
        { "export B\nexport=1\nC=it's\n", "export=1|C=it's|" },
        { "B=${NO:-d}/$A\n", "B=d/one|" },
        { "B='\n\n'\nC=\"hunter2\n", "!4: in the value of C, the quote \" is not closed" },
        { "B=1\nhunter2\n", "!2: expected NAME=value" },
        { "\nB=$NO\n", "!2: in the value of B, the variable `NO`" },
        { "B=1\rC=2\r", "!1: a carriage return" },
    };
    AUTO_BUF struct buf out = {};
    AUTO_BUF struct buf why = {};
    const struct assigner assigner = { variables_of(envp), collect, &out };

    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        AUTO_FREE char *text = strdup(examples[i].text);
        AUTO_BUF struct buf cause = {};
        uint32_t line = 0;
        int result = dotenv_parse(text, strlen(text), &assigner, &line, &cause);

        buf_printf(&why, "%u: %s", line, buf_str(&cause));
        expect(&examples[i], result, &out, &why);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, words_split_as_in_a_shell);
    tcase_add_test(tests, nesting_is_bounded);
    tcase_add_test(tests, an_env_key_holds_one_variable);
    tcase_add_test(tests, dotenv_files_are_read_as_people_write_them);
}
