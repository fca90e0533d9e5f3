#include "connectors/bigquery/auth.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/settings.h"
#include "base/text.h"
#include "base/url.h"
#include "connectors/http.h"
#include "parser/options.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdlib.h>

/* Also the audience of each assertion, whatever the key's token_uri. */
#define TOKEN_URL "https://oauth2.googleapis.com/token"
#define ASSERTION_SECONDS 3600
#define TIMEOUT_SECONDS 60

static const char *const scopes[GOOGLE_SCOPES] = {
    "https://www.googleapis.com/auth/cloud-platform",
    "https://www.googleapis.com/auth/devstorage.read_only"};

bool google_status_is_transient(long status)
{
    return status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
}

static bool is_service_account(const json_t *key)
{
    return string_equal(json_text_at(key, "type"), "service_account");
}

static void free_private_key(void *key)
{
    EVP_PKEY_free(key);
}

static enum status read_private_key(struct arena *arena, const json_t *key, EVP_PKEY **private_key,
                                    struct error *err)
{
    BIO *pem = BIO_new_mem_buf(json_text_at(key, "private_key"), -1);
    /* Without a pass phrase, OpenSSL would ask the terminal for one. */
    *private_key = PEM_read_bio_PrivateKey(pem, NULL, NULL, (void *)"");
    BIO_free(pem);
    ERR_clear_error();
    arena_defer(arena, free_private_key, *private_key);
    if (*private_key && EVP_PKEY_is_a(*private_key, "RSA"))
        return ST_OK;
    return error_set(err, CH_BAD_ARGUMENTS,
                     "The credentials' private_key is not an RSA key in PEM form");
}

static enum status check_key(struct arena *arena, const json_t *key, struct error *err)
{
    const char *type = json_text_at(key, "type");
    EVP_PKEY *private_key;
    if (!is_service_account(key) && !string_equal(type, "authorized_user"))
        return error_set(err, CH_BAD_ARGUMENTS,
                         "Credentials of type '%.40s' are not supported. Use a key of type "
                         "service_account or authorized_user",
                         type ? type : "");
    struct strings needed =
        string_split(arena,
                     is_service_account(key) ? "client_email private_key"
                                             : "client_id client_secret refresh_token",
                     ' ');
    EACH (name, needed)
        if (!json_text_at(key, *name))
            return error_set(err, CH_BAD_ARGUMENTS, "The credentials lack %s", *name);
    return is_service_account(key) ? read_private_key(arena, key, &private_key, err) : ST_OK;
}

/* Pasted between quotes, the key's \n escapes have become line breaks, which JSON forbids. */
static const char *escape_line_breaks(struct arena *arena, const char *json)
{
    struct text out = text_new(arena);
    bool in_string = false;
    for (const char *at = json; *at; at++) {
        size_t size = *at == '\\' && at[1] ? 2 : 1;
        in_string ^= *at == '"';
        if (in_string && *at == '\n')
            text_add(&out, "\\n");
        else
            text_append(&out, at, size);
        at += size - 1;
    }
    return out.data;
}

enum status google_key_parse(struct arena *arena, const char *text, const json_t **key,
                             struct error *err)
{
    text += string_starts_with(text, "\xEF\xBB\xBF") ? 3 : 0;
    *key = json_owned(arena, json_loads(escape_line_breaks(arena, text), 0, NULL));
    if (json_is_object(*key))
        return check_key(arena, *key, err);
    return error_set(err, CH_BAD_ARGUMENTS,
                     "credentials takes the JSON text of a key, not the name of a file");
}

static enum status borrow_identity(const char *identity, struct google_auth *auth,
                                   struct error *err)
{
    auth->uses_metadata = string_equal(identity, "metadata");
    if (auth->uses_metadata)
        return ST_OK;
    auth->key = json_owned(auth->arena, json_load_file(identity, 0, NULL));
    if (auth->key)
        return check_key(auth->arena, auth->key, err);
    return error_set(err, CH_SYSTEM_ERROR,
                     "The key file that chgate's google_identity names is unreadable or not JSON");
}

enum status google_auth_open(struct arena *arena, const struct source *source,
                             const struct stop *stop, struct google_auth *auth, struct error *err)
{
    struct options options = source->options;
    const char *credentials = options_text(options, "credentials", NULL),
               *identity = settings_text(source->settings, "google_identity");
    *auth = (struct google_auth){.arena = arena, .stop = stop, .http = http_client_new(arena)};
    if (credentials)
        return google_key_parse(arena, credentials, &auth->key, err);
    if (options_find(options, "endpoint"))
        return ST_OK;
    if (!identity)
        return error_set(err, CH_BAD_ARGUMENTS,
                         "BigQuery needs credentials = '<the JSON text of a key>', since chgate "
                         "has no google_identity to lend");
    if (options_find(options, "storage_endpoint") && !options_find(options, "access_key_id"))
        return error_set(err, CH_ACCESS_DENIED,
                         "chgate's own Google identity is not sent to a storage_endpoint that SQL "
                         "names. Give credentials, or access_key_id and secret_access_key");
    return borrow_identity(identity, auth, err);
}

static const char *base64url(struct arena *arena, struct span bytes)
{
    char *text = arena_alloc(arena, 4 * (bytes.size / 3 + 1) + 1);
    EVP_EncodeBlock((unsigned char *)text, (const unsigned char *)bytes.data, (int)bytes.size);
    text[strcspn(text, "=")] = '\0';
    return string_replace(arena, string_replace(arena, text, "+", "-"), "/", "_");
}

static const char *encode_part(struct arena *arena, json_t *part)
{
    return base64url(arena, span_of(json_to_text(arena, json_owned(arena, part))));
}

static enum status sign_assertion(struct arena *arena, const json_t *key, const char *scope,
                                  const char **form, struct error *err)
{
    EVP_PKEY *private_key;
    TRY(read_private_key(arena, key, &private_key, err));
    json_int_t now = (json_int_t)clock_wall();
    const char *claims = arena_printf(
        arena, "%s.%s",
        encode_part(arena, json_pack("{ss ss ss*}", "alg", "RS256", "typ", "JWT", "kid",
                                     json_text_at(key, "private_key_id"))),
        encode_part(arena, json_pack("{ss ss ss sI sI}", "iss", json_text_at(key, "client_email"),
                                     "scope", scope, "aud", TOKEN_URL, "iat", now, "exp",
                                     now + ASSERTION_SECONDS)));
    size_t size = (size_t)EVP_PKEY_get_size(private_key);
    char *signature = arena_alloc(arena, size);
    EVP_MD_CTX *signer = EVP_MD_CTX_new();
    bool is_signed = EVP_DigestSignInit(signer, NULL, EVP_sha256(), NULL, private_key) == 1 &&
                     EVP_DigestSign(signer, (unsigned char *)signature, &size,
                                    (const unsigned char *)claims, strlen(claims)) == 1;
    EVP_MD_CTX_free(signer);
    if (!is_signed)
        return error_set(err, CH_BAD_ARGUMENTS, "The credentials' private_key cannot sign");
    *form = arena_printf(arena, "grant_type=%s&assertion=%s.%s",
                         url_encode(arena, "urn:ietf:params:oauth:grant-type:jwt-bearer", ""),
                         claims, base64url(arena, (struct span){signature, size}));
    return ST_OK;
}

static enum status token_request(struct google_auth *auth, enum google_scope scope,
                                 struct http_request *request, struct error *err)
{
    struct arena *arena = auth->arena;
    const json_t *key = auth->key;
    if (!key) {
        const char *host = getenv("GCE_METADATA_HOST");
        request->method = "GET";
        request->direct = true;
        request->url = arena_printf(
            arena, "http://%s/computeMetadata/v1/instance/service-accounts/default/token",
            host ? host : "metadata.google.internal");
        PUSH(arena, request->headers, "Metadata-Flavor: Google");
        return ST_OK;
    }
    const char *form;
    if (is_service_account(key))
        TRY(sign_assertion(arena, key, scopes[scope], &form, err));
    else
        form = arena_printf(
            arena, "grant_type=refresh_token&client_id=%s&client_secret=%s&refresh_token=%s",
            url_encode(arena, json_text_at(key, "client_id"), ""),
            url_encode(arena, json_text_at(key, "client_secret"), ""),
            url_encode(arena, json_text_at(key, "refresh_token"), ""));
    request->url = json_text_at(key, "token_uri") ? json_text_at(key, "token_uri") : TOKEN_URL;
    request->body[0] = span_of(form);
    PUSH(arena, request->headers, "Content-Type: application/x-www-form-urlencoded");
    return ST_OK;
}

static enum status renew(struct google_auth *auth, enum google_scope scope, struct error *err)
{
    struct http_request request = {.timeout_seconds = TIMEOUT_SECONDS, .stop = auth->stop};
    struct http_response response;
    double asked = clock_wall();
    TRY(token_request(auth, scope, &request, err));
    TRY(http_send(auth->http, &request, &response, err));
    json_t *reply = json_owned(auth->arena, json_loads(response.body.data, 0, NULL));
    const char *token = json_text_at(reply, "access_token"), *code = json_text_at(reply, "error"),
               *description = json_text_at(reply, "error_description");
    if (response.status == 200 && token) {
        double lifetime = (double)json_integer_at(reply, "expires_in");
        auth->tokens[scope] = (struct google_token){token, asked + lifetime, lifetime};
        return ST_OK;
    }
    error_fill(err, CH_AUTHENTICATION_FAILED, "HTTP status %ld", response.status);
    if (code)
        error_append(err, ", %s%s%s", code, description ? ": " : "",
                     description ? description : "");
    return google_status_is_transient(response.status) ? ST_RETRY : ST_FAILED;
}

enum status google_token(struct google_auth *auth, enum google_scope scope, const char **token,
                         struct error *err)
{
    *token = NULL;
    if (!auth->key && !auth->uses_metadata)
        return ST_OK;
    if (!is_service_account(auth->key))
        scope = GOOGLE_SCOPE_ALL;
    const struct google_token *held = &auth->tokens[scope];
    enum status st = ST_OK;
    if (!held->text || held->expires - clock_wall() < held->lifetime / 2)
        st = renew(auth, scope, err);
    if (st != ST_OK)
        error_prefix(err, "Cannot get a Google access token: ");
    *token = held->text;
    return st;
}

void google_forget_tokens(struct google_auth *auth)
{
    memset(auth->tokens, 0, sizeof auth->tokens);
}
