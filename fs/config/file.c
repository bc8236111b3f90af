/* The file's syntax. inih splits keys from values; lines and sections are followed here, because it
 * reports no line numbers, cuts long names and takes an indented key for part of the one above. */
#include "file.h"

#include "array.h"
#include "fs/util/text.h"
#include "keys.h"
#include "request.h"

#include <ini.h>

enum { LINE_SIZE = 4096, LINES_MAX = 10000, VALUE_SIZE = 200 };

/* A key that takes one value, to notice a second one. */
struct given {
    struct section section;
    unsigned line;
    char name[24], value[VALUE_SIZE];
};

struct parser {
    FILE *file;
    struct config *config;
    struct section section;
    unsigned line;
    size_t given_count;
    struct given *given;
    int error;
    struct refusal why;
};

/* Ends at LF, CR LF or CR. Returns false at the end of the file or an error. */
static bool read_line(struct parser *parser, char line[LINE_SIZE])
{
    size_t length = 0;
    int c;
    parser->line++;
    while ((c = getc(parser->file)) != EOF && c != '\n' && c != '\r' && c != '\0' &&
           length < LINE_SIZE - 1)
        line[length++] = (char)c;
    line[length] = '\0';
    if (c == '\r' && (c = getc(parser->file)) != '\n' && c != EOF)
        (void)ungetc(c, parser->file);
    else if (c == '\0')
        parser->error = REFUSE(&parser->why, EINVAL, "holds a NUL byte; save the file as UTF-8");
    else if (length == LINE_SIZE - 1 || parser->line > LINES_MAX)
        parser->error = REFUSE(&parser->why, EINVAL, "the file or this line is far too long");
    else if (ferror(parser->file))
        parser->error = REFUSE(&parser->why, EIO, "cannot be read: %s", strerror(errno));
    return !parser->error && (c != EOF || length > 0);
}

static char *strip_comment(char *line)
{
    for (char *at = line; *at; at++) {
        if ((*at == '#' || *at == ';') && (at == line || at[-1] == ' ' || at[-1] == '\t')) {
            *at = '\0';
            break;
        }
    }
    return text_trim(line);
}

static int enter_section(struct parser *parser, char *line)
{
    size_t length = strlen(line);
    if (line[length - 1] != ']')
        return REFUSE(&parser->why, EINVAL, "a section's line must end with ]");
    line[length - 1] = '\0';
    return config_enter_section(parser->config, line + 1, parser->line, &parser->section,
                                &parser->why);
}

/* Gives inih the next line that should hold a key. */
static char *next_key_line(char *buffer, int size, void *context)
{
    struct parser *parser = context;
    char raw[LINE_SIZE];
    while (!parser->error && read_line(parser, raw)) {
        char *line = strip_comment(text_skip_bom(raw));
        if (*line == '[')
            parser->error = enter_section(parser, line);
        else if (*line && !strchr(line, '='))
            parser->error = REFUSE(&parser->why, EINVAL, "expected key = value, not '%.60s'", line);
        else if (strlen(line) >= (size_t)MIN(size, VALUE_SIZE) - 2)
            parser->error =
                REFUSE(&parser->why, EINVAL,
                       "a line has at most %d characters; repeat the key for a long list",
                       MIN(size, VALUE_SIZE) - 3);
        else if (*line && snprintf(buffer, (size_t)size, "%s\n", line) > 0)
            return buffer;
    }
    return NULL;
}

static int note_given(struct parser *parser, const struct given *key)
{
    for (size_t i = 0; i < parser->given_count; i++) {
        const struct given *earlier = &parser->given[i];
        if (earlier->section.kind == key->section.kind &&
            earlier->section.index == key->section.index &&
            strcasecmp(earlier->name, key->name) == 0)
            return strcasecmp(earlier->value, key->value) == 0
                       ? 0
                       : REFUSE(&parser->why, EINVAL, "%s already has another value, from line %u",
                                key->name, earlier->line);
    }
    struct given *added = APPEND(parser->given, parser->given_count);
    if (!added)
        return REFUSE_NO_MEMORY(&parser->why);
    *added = *key;
    return 0;
}

static int take_key(void *context, const char *section, const char *name, const char *value)
{
    struct parser *parser = context;
    struct given key = {.section = parser->section, .line = parser->line};
    int length = (int)strlen(value);
    int quoted = length >= 2 && strchr("\"'", *value) && value[length - 1] == *value;
    (void)snprintf(key.value, sizeof(key.value), "%.*s", length - 2 * quoted, value + quoted);
    SET_TEXT(key.name, name);

    char text[VALUE_SIZE];
    bool adds = false;
    SET_TEXT(text, key.value);
    parser->error = config_set_key(parser->config, key.section, name, text, &adds, &parser->why);
    if (!parser->error && !adds)
        parser->error = note_given(parser, &key);
    return !parser->error;
}

/* A list that the file gives replaces its default, so these come last. */
static void default_list(struct parser *parser, size_t count, const char *key, const char *value)
{
    char items[VALUE_SIZE];
    bool adds;
    SET_TEXT(items, value);
    if (!parser->error && count == 0)
        parser->error = config_set_key(parser->config, (struct section){.kind = SECTION_HOST}, key,
                                       items, &adds, &parser->why);
}

int config_read(FILE *file, const char *name, struct config **config, struct refusal *why)
{
    struct parser parser = {.file = file, .config = calloc(1, sizeof(struct config))};
    if (!parser.config)
        return REFUSE_NO_MEMORY(why);
    *parser.config =
        (struct config){.slots = 1, .hold_back = 30 * MINUTE, .busy_memory = 256 * MIB};
    if (file && ini_parse_stream(next_key_line, &parser, take_key, &parser) != 0 && !parser.error)
        parser.error = REFUSE(&parser.why, EINVAL, "cannot be parsed");
    default_list(&parser, parser.config->ignored_count, "ignore_processes",
                 "Xorg X Xwayland gnome-shell kwin_wayland kwin_x11 mutter sway weston Hyprland");
    default_list(&parser, parser.config->fenced_count, "enforce_cgroups", "user.slice");
    free(parser.given);
    if (parser.error) {
        config_free(parser.config);
        return REFUSE(why, -parser.error, "%s:%u: %s", name, parser.line, parser.why.sentence);
    }
    *config = parser.config;
    return 0;
}

int config_load(const struct options *options, struct config **config, struct refusal *why)
{
    AUTO_FCLOSE FILE *file = fopen(options->config_path, "re");
    int error = file || (errno == ENOENT && options->config_is_default) ? 0 : errno;
    if (error)
        return REFUSE(why, error, "cannot open %s: %s", options->config_path, strerror(error));
    error = config_read(file, options->config_path, config, why);
    if (!error && options->slots)
        (*config)->slots = options->slots;
    return error;
}

void config_free(struct config *config)
{
    if (!config)
        return;
    for (size_t i = 0; i < config->gpu_rule_count; i++) {
        free(config->gpu_rules[i].users.members);
        free(config->gpu_rules[i].variables);
    }
    free(config->gpu_rules);
    free(config->quotas);
    free(config->fenced_cgroups);
    free(config->ignored_processes);
    free(config->users.members);
    free(config->admins.members);
    free(config);
}
