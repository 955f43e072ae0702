/* Every rank has a table on its GPU, sends slice n of it to partition n, and reads its own
 * partitions back on the GPU. The host waits for the stream only to print what arrived. */
#include <faro/faro.h>

#include <cuda_runtime_api.h>
#include <stdio.h>

enum { PARTITIONS = 8, SLICE = 1 << 20 };

static void check(faro_context_t *ctx, faro_status_t status)
{
    if (status < 0) {
        faro_abort(ctx, 1, faro_error_message());
    }
}

static void check_cuda(faro_context_t *ctx, cudaError_t error)
{
    if (error != cudaSuccess) {
        faro_abort(ctx, 1, cudaGetErrorString(error));
    }
}

static void write_slices(faro_context_t *ctx, faro_shuffler_t *shuffler, cudaStream_t stream)
{
    faro_writer_t *writer;
    check(ctx, faro_shuffler_thread_writer(shuffler, &writer));
    for (uint32_t n = 0; n < PARTITIONS; n++) {
        faro_buffer_t *slice;
        check(ctx,
              faro_buffer_allocate(faro_buffer_manager(ctx), FARO_MEMORY_DEVICE, SLICE, &slice));
        /* Where a real program launches its kernel. */
        check_cuda(ctx, cudaMemsetAsync(faro_buffer_data(slice), (int)n, SLICE, stream));
        check(ctx, faro_buffer_set_ready(slice, stream));
        check(ctx, faro_writer_insert_buffer(writer, n, /* metadata */ &n, sizeof n, slice));
        faro_buffer_release(slice);
    }
}

static void read_partition(faro_context_t *ctx, faro_shuffler_t *shuffler, uint32_t partition,
                           cudaStream_t stream)
{
    faro_reader_t *reader;
    faro_message_t message;
    faro_status_t status;
    check(ctx, faro_shuffler_extract_in(shuffler, partition, FARO_MEMORY_DEVICE, stream, &reader));
    while ((status = faro_reader_next(reader, &message)) == FARO_OK) {
        unsigned char first;
        check_cuda(ctx,
                   cudaMemcpyAsync(&first, message.payload, 1, cudaMemcpyDeviceToHost, stream));
        check_cuda(ctx, cudaStreamSynchronize(stream));
        printf("rank %d: slice %u of rank %d has %zu bytes of %u\n", faro_rank(ctx),
               *(const unsigned *)message.metadata, message.source, message.payload_size, first);
    }
    check(ctx, status);
    faro_reader_close(reader);
}

int main(void)
{
    faro_context_t *ctx = NULL;
    faro_accelerator_t *accelerator;
    cudaStream_t stream;
    check(ctx, faro_init(NULL, &ctx));
    /* Faro picks the nearest GPU. To choose one yourself, call cudaSetDevice before this. */
    check(ctx, faro_accelerator(ctx, &accelerator));
    check_cuda(ctx, cudaSetDevice(faro_accelerator_device(accelerator)));
    check_cuda(ctx, cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));

    faro_shuffler_t *shuffler;
    check(ctx, faro_shuffler_create(ctx, /* id */ 0, PARTITIONS, NULL, &shuffler));
    write_slices(ctx, shuffler, stream);
    check(ctx, faro_shuffler_insert_finished(shuffler));
    check(ctx, faro_shuffler_wait(shuffler, FARO_FOREVER));

    const uint32_t *mine;
    const size_t count = faro_shuffler_local_partitions(shuffler, &mine);
    for (size_t i = 0; i < count; i++) {
        read_partition(ctx, shuffler, mine[i], stream);
    }

    check(ctx, faro_shuffler_destroy(shuffler));
    check_cuda(ctx, cudaStreamDestroy(stream));
    check(NULL, faro_finalize(ctx));
    return 0;
}
