/* The file's syntax: lines, comments, [sections] and key = value. */
#include "file.h"

#include "fs/util/text.h"
#include "parser.h"

#include <ctype.h>

enum { LINES_MAX = 10000 };

/* Cuts off the next line, which ends at LF, CR LF or CR. The last one sets *rest to NULL. */
static char *next_line(char **rest)
{
    bool has_cr_lf = has_prefix(*rest + strcspn(*rest, "\r\n"), "\r\n");
    char *line = strsep(rest, "\r\n");
    if (has_cr_lf)
        ++*rest;
    return line;
}

/* Unlike text_trim(), this takes form feeds and vertical tabs too. */
static char *trim(char *text)
{
    for (char *end = text + strlen(text); end > text && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    return text + strspn(text, " \t\f\v");
}

static char *strip_comment(char *line)
{
    for (char *at = line; *at; at++) {
        unsigned char before = at == line ? ' ' : at[-1];
        if ((*at == '#' && isblank(before)) || (*at == ';' && isspace(before))) {
            *at = '\0';
            break;
        }
    }
    return trim(line);
}

static char *strip_quotes(char *value)
{
    size_t length = strlen(value);
    if (length < 2 || !strchr("\"'", *value) || value[length - 1] != *value)
        return value;
    value[length - 1] = '\0';
    return value + 1;
}

static int parse_line(struct parser *parser, char *line)
{
    if (strlen(line) >= CONFIG_LINE_SIZE - 1 || parser->line > LINES_MAX)
        return REFUSE(parser->why, EINVAL, "the file or this line is far too long");
    line = strip_comment(trim(text_skip_bom(line)));
    if (!*line)
        return 0;
    if (*line == '[') {
        char *last = line + strlen(line) - 1;
        if (*last != ']')
            return REFUSE(parser->why, EINVAL, "a section's line must end with ]");
        *last = '\0';
        return config_enter_section(parser, line + 1);
    }
    if (!strchr(line, '='))
        return REFUSE(parser->why, EINVAL, "expected key = value, not '%.60s'", line);
    /* A colon also ends the key, as in "env: NAME=value". */
    const char *name = trim(text_skip_bom(strsep(&line, "=:")));
    return config_set_key(parser, name, strip_quotes(trim(line)));
}

static int parse_file(struct parser *parser, FILE *file)
{
    AUTO_FREE char *text = NULL;
    ssize_t size = getdelim(&text, &(size_t){0}, '\0', file);
    if (ferror(file) || (size < 0 && !feof(file)))
        return errno == ENOMEM ? REFUSE_NO_MEMORY(parser->why)
                               : REFUSE(parser->why, EIO, "cannot be read: %s", strerror(errno));
    bool has_nul = !feof(file);
    for (char *rest = size > 0 ? text : NULL; rest; parser->line++) {
        char *line = next_line(&rest);
        int error = !rest && has_nul
                        ? REFUSE(parser->why, EINVAL, "holds a NUL byte; save the file as UTF-8")
                        : parse_line(parser, line);
        if (error)
            return error;
    }
    return config_expand_groups(parser);
}

int config_read(FILE *file, const char *name, struct config **config, struct refusal *why)
{
    struct refusal mistake;
    struct parser parser = {.config = calloc(1, sizeof(struct config)), .line = 1, .why = &mistake};
    if (!parser.config)
        return REFUSE_NO_MEMORY(why);
    int error = file ? parse_file(&parser, file) : 0;
    if (!error)
        error = config_set_defaults(&parser);
    free(parser.given);
    if (error) {
        config_free(parser.config);
        return REFUSE(why, -error, "%s:%u: %s", name, parser.line, mistake.sentence);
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
    /* /etc/gpufs.conf is written for root's daemon. One that a user starts cannot contain jobs, so
     * it ignores that key. */
    if (!error && options->config_is_default && geteuid() != 0)
        (*config)->contain = false;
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
