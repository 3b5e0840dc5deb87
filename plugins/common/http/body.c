#include "common/http/client.h"

#define ZLIB_CONST
#include <stdlib.h>
#include <zlib.h>
#include <zstd.h>

enum { STEP = 128 * 1024, FASTEST = 1, GZIP_WINDOW = 15 + 16 };

/* With valid arguments, these libraries fail only when memory runs out. */
static void require(bool good)
{
    if (!good)
        abort();
}

static void run_zstd(http_body *body, const void *data, size_t size, bool last)
{
    if (!body->compressor) {
        require((body->compressor = ZSTD_createCCtx()) != NULL);
        ZSTD_CCtx_setParameter(body->compressor, ZSTD_c_compressionLevel, FASTEST);
    }
    ZSTD_inBuffer in = {data, size, 0};
    for (size_t unsent = 1; in.pos < in.size || (last && unsent);) {
        ZSTD_outBuffer out = {tu_buffer_reserve(&body->bytes, STEP), STEP, 0};
        unsent =
            ZSTD_compressStream2(body->compressor, &out, &in, last ? ZSTD_e_end : ZSTD_e_continue);
        require(!ZSTD_isError(unsent));
        body->bytes.size += out.pos;
    }
}

static void run_gzip(http_body *body, const void *data, size_t size, bool last)
{
    if (!body->compressor) {
        body->compressor = tu_alloc(sizeof(z_stream));
        require(deflateInit2((z_stream *)body->compressor, FASTEST, Z_DEFLATED, GZIP_WINDOW, 8,
                             Z_DEFAULT_STRATEGY) == Z_OK);
    }
    z_stream *z = body->compressor;
    z->next_in = data;
    z->avail_in = (uInt)size;
    for (int result = Z_OK; z->avail_in || (last && result != Z_STREAM_END);) {
        z->next_out = (Bytef *)tu_buffer_reserve(&body->bytes, STEP);
        z->avail_out = STEP;
        result = deflate(z, last ? Z_FINISH : Z_NO_FLUSH);
        require(result != Z_STREAM_ERROR);
        body->bytes.size += STEP - z->avail_out;
    }
}

static void run(http_body *body, const void *data, size_t size, bool last)
{
    body->plain_size += size;
    if (body->encoding == HTTP_ZSTD)
        run_zstd(body, data, size, last);
    else if (body->encoding == HTTP_GZIP)
        run_gzip(body, data, size, last);
    else
        tu_buffer_add(&body->bytes, data, size);
}

void http_body_add(http_body *body, const void *data, size_t size)
{
    run(body, data, size, false);
}

bool http_body_spool(http_body *body, const char *folder)
{
    return spill_write(&body->spool, folder, &body->bytes);
}

static void drop_bytes(http_body *body)
{
    spill_close(&body->spool);
    body->plain_size = 0;
    tu_buffer_free(&body->bytes);
}

void http_body_end(http_body *body)
{
    run(body, "", 0, true);
}

void http_body_reset(http_body *body)
{
    if (body->compressor && body->encoding == HTTP_ZSTD)
        ZSTD_CCtx_reset(body->compressor, ZSTD_reset_session_only);
    else if (body->compressor)
        deflateReset(body->compressor);
    drop_bytes(body);
}

void http_body_free(http_body *body)
{
    if (body->compressor && body->encoding == HTTP_ZSTD) {
        ZSTD_freeCCtx(body->compressor);
    } else if (body->compressor) {
        deflateEnd(body->compressor);
        free(body->compressor);
    }
    drop_bytes(body);
    body->compressor = NULL;
}
