/* What the files that read the configuration share. The functions return 0, or -EINVAL or -ENOMEM
 * with a sentence in parser->why. They may cut up their text. */
#pragma once

#include "config.h"
#include "refusal.h"

enum section { SECTION_NONE, SECTION_HOST, SECTION_GPU, SECTION_USER };

struct parser {
    struct config *config;
    unsigned line;
    enum section section;
    size_t index; /* of the section's gpu_rule or quota_rule */
    size_t given_count;
    struct given_key *given;
    struct refusal *why;
};

/* `header` is what stands between the brackets. Sections that name the same thing share a rule. */
int config_enter_section(struct parser *parser, char *header);
/* After the last line: turns each [user @GROUP] into rules for its members. */
int config_expand_groups(struct parser *parser);
/* `value` is kept, to be compared with those of later lines. */
int config_set_key(struct parser *parser, const char *name, char *value);
/* Gives the current section those keys of its kind's section `from` that it was not given itself.
 */
int config_copy_keys(struct parser *parser, size_t from);
/* Sets the keys that the file did not give. */
int config_set_defaults(struct parser *parser);
