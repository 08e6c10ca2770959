// Talks to the server.

const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));

async function request(path, { body, method = body ? "POST" : "GET", signal } = {}) {
  const isForm = body instanceof FormData;
  const response = await fetch(`v1/${path}`, {
    method,
    headers: { authorization: `Bearer ${getToken()}`, ...(!isForm && { "content-type": "application/json" }) },
    body: isForm ? body : body && JSON.stringify(body),
    signal,
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: { summary: `The server returned ${response.status}.` } }));
  throw Object.assign(new Error(error.summary), { status: response.status });
}

const call = async (path, options) => (await request(path, options)).json();
