{
  const domNode = document.getElementById("api-docs");

  SwaggerUIBundle({
    domNode,
    url: domNode.dataset.schema,
    // By default it sends the schema's address to an outside validator.
    validatorUrl: null,
    requestInterceptor(request) {
      request.headers["X-CSRFToken"] = domNode.dataset.csrf;
      return request;
    },
  });
}
