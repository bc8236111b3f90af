/* What the sections and keys of the configuration mean. Both functions return 0, -EINVAL or
 * -ENOMEM, and may cut up their text. */
#pragma once

#include "config.h"
#include "refusal.h"

struct section {
    enum section_kind { SECTION_NONE, SECTION_HOST, SECTION_GPU, SECTION_USER } kind;
    size_t index; /* of its rule; sections that name the same thing share one */
};

/* `header` is what stands between the brackets. */
int config_enter_section(struct config *config, char *header, unsigned line,
                         struct section *section, struct refusal *why);

/* Sets *adds if the key may come again, to add to a list. */
int config_set_key(struct config *config, struct section section, const char *name, char *value,
                   bool *adds, struct refusal *why);
