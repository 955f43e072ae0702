/* A library that needs a function of another. With -DTOY_PROVIDER, it is that other. */
#include <faro/status.h>

FARO_API int toy_provided(void);

#ifdef TOY_PROVIDER
int toy_provided(void)
{
    return 0;
}
#else
FARO_API int toy_needy(void);

int toy_needy(void)
{
    return toy_provided();
}
#endif
