"""The storefront's views, and their routes."""

import random
from urllib.request import urlopen

from django.core.cache import cache
from django.db.models import F
from django.http import HttpRequest, JsonResponse
from django.urls import path
from switches import is_on

from storefront.models import Product, Purchase


def product(_request: HttpRequest) -> JsonResponse:
    number = random.randint(1, 50)
    name = cache.get_or_set(f"product-{number}", lambda: Product.objects.get(id=number).name, 10)
    return JsonResponse({"name": name})


def orders(_request: HttpRequest) -> JsonResponse:
    purchases = Purchase.objects.all()
    if not is_on("n-plus-one"):
        purchases = purchases.select_related("product")
    names = []
    for purchase in purchases:
        names.append(purchase.product.name)
    return JsonResponse({"products": names})


def charge_card() -> str:
    with urlopen("http://127.0.0.1:8007/charge", timeout=5) as response:
        return str(response.read(), "utf-8")


def checkout(_request: HttpRequest) -> JsonResponse:
    return JsonResponse({"receipt": charge_card()})


def reserve(_request: HttpRequest) -> JsonResponse:
    updated = Product.objects.filter(id=1).update(reserved=F("reserved") + 1)
    return JsonResponse({"updated": updated})


urlpatterns = [path(view.__name__, view) for view in (product, orders, checkout, reserve)]
