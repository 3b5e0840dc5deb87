/* A plugin that describes itself as the loader's test asks it to. */
#include <trueup/trueup.h>

TU_EXPORT extern const tu_plugin *misfit_description;
const tu_plugin *misfit_description;

const tu_plugin *tu_plugin_describe(void)
{
    return misfit_description;
}
