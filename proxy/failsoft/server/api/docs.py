"""`/docs`: Swagger UI. Its script could call every tool from this origin, so it is pinned by its hash."""

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

_FILES = "https://cdn.jsdelivr.net/npm/swagger-ui-dist@5.36.0"
_PAGE = f"""<!doctype html>
<meta charset="utf-8">
<title>failsoft API</title>
<link rel="stylesheet" href="{_FILES}/swagger-ui.css" crossorigin="anonymous"
      integrity="sha384-z/AtSaOHGn5MJ5auAHXUypohywlIWLBZo1jeGmhdpVIbCnFhxAH92cwdV41oyINc">
<div id="api">Without the internet, read <a href="openapi.json">openapi.json</a>.</div>
<script src="{_FILES}/swagger-ui-bundle.js" crossorigin="anonymous"
        integrity="sha384-fUpRgC19yPykTqzdrUbdAg8NTiu16NEKf9U12J+IJWCg8/1mEI8f2+PEIz60Wyd+"></script>
<script>SwaggerUIBundle({{url: "openapi.json", dom_id: "#api"}})</script>
"""

router = APIRouter(include_in_schema=False)


@router.get("/docs")
async def docs() -> HTMLResponse:
    return HTMLResponse(_PAGE)
