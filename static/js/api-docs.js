{
  const domNode = document.getElementById("api-docs");

  SwaggerUIBundle({
    domNode,
    url: domNode.dataset.schema,
    // By default it sends the schema's address to an outside validator.
    validatorUrl: null,
    // It draws only the visible part of a long list, where the browser's own search finds nothing.
    filter: true,
    requestInterceptor(request) {
      request.headers["X-CSRFToken"] = domNode.dataset.csrf;
      return request;
    },
  });
}
